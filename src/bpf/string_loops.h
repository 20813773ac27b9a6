/*
 * Emits code that compares, matches and copies strings of any length. Each loop runs as steps of
 * bpf_loop() and keeps all its state in the scratch buffer, so the verifier has little to check.
 * The scratch buffer must have been claimed.
 */
#pragma once

#include "bpf/generator.h"

/*
 * TEXT_FIRST and TEXT_SECOND are the offsets in the scratch buffer at which a filter puts the two
 * texts that it compares. Each text ends with a NUL.
 */
enum {
	TEXT_BUFFER_SIZE = STRINGS_SIZE_MAX + STRING_BUFFER_SIZE + 6,
	TEXT_FIRST = offsetof(struct scratch, bytes),
	TEXT_SECOND = TEXT_FIRST + TEXT_BUFFER_SIZE,
	/*
	 * The offset at which the key of a count is built. The key lies past the texts, so that
	 * evaluating an expression does not overwrite it.
	 */
	COUNT_SCRATCH_AT = (TEXT_SECOND + TEXT_BUFFER_SIZE + 7) / 8 * 8,
};

/* Compares TEXT_FIRST with TEXT_SECOND, and puts LESS, EQUAL or GREATER in R0. */
void emit_compare_texts(struct generator *gen);
/*
 * Compares the text at TEXT_FIRST with `literal`, which has a filter's backslash escapes, and puts
 * LESS, EQUAL or GREATER in R0. With `is_pattern`, a * matches any text, and the result is EQUAL
 * for a match and otherwise UNORDERED. If the loop runs out of steps, the code sets the frame slot
 * FRAME_UNREAD, as for a field that could not be read.
 */
void emit_compare_literal(struct generator *gen, struct substring literal, bool is_pattern);

/*
 * Copies the strings of a STORE_STRING_LIST field, such as argv, to the scratch buffer, with
 * `separator` after each. R0 and the frame slot FRAME_LENGTH must be as the field's fetch left
 * them, and R1 holds the offset to copy to. Puts the copy's size in bytes in R0, with the bit
 * LENGTH_IS_TRUNCATED set if strings were left out. Jumps to `failed` if a string cannot be read.
 */
void emit_copy_string_list(struct generator *gen, const struct field_fetch *field_fetch,
			   char separator, label failed);
