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
