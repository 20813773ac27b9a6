/*
 * Parses the arguments of a USDT marker, which its ELF note gives as assembler operands such as
 * "-4@%eax".
 */
#pragma once

#include "probe/fetches.h"

/*
 * Adds to `event` the fields arg1, arg2 and so on for the marker at `place`. An argument that weft
 * cannot locate, such as a float in a register, is always recorded as unreadable.
 */
void marker_describe_arguments(const struct fetch_place *place, struct kernel_event *event);

/*
 * The last step, or `finish`, of an indexed operand. It loads from R0 plus a scaled index. The
 * fetch's `finish_args` hold the index register's offset, the scale, and the size to load.
 */
void marker_finish_indexed(struct generator *gen, const struct fetch *fetch, label failed);
/* The `finish` of an operand that cannot be read. */
void marker_finish_unreadable(struct generator *gen, const struct fetch *fetch, label failed);
