/*
 * Emits code that compares, matches and copies strings of any length. Each loop runs as steps of
 * bpf_loop() and keeps all its state in the scratch buffer, so the verifier has little to check.
 * The scratch buffer must have been claimed.
 */
#pragma once

#include "bpf/generator.h"

/*
 * Where in the scratch buffer a filter puts the two texts that it compares. Each ends with a NUL.
 */
enum {
	TEXT_BUFFER_SIZE = STRINGS_SIZE_MAX + STRING_BUFFER_SIZE + 6,
	TEXT_FIRST = offsetof(struct scratch, bytes),
	TEXT_SECOND = TEXT_FIRST + TEXT_BUFFER_SIZE,
	/*
	 * The offset of a count's key. It lies past the texts, so that evaluating one expression
	 * does not overwrite the key.
	 */
	COUNT_SCRATCH_AT = (TEXT_SECOND + TEXT_BUFFER_SIZE + 7) / 8 * 8,
};

/* Compares TEXT_FIRST with TEXT_SECOND, and puts LESS, EQUAL or GREATER in R0. */
void emit_compare_texts(struct generator *gen);
/*
 * Compares TEXT_FIRST with `literal`, which has a filter's backslash escapes, and puts an enum
 * ordering in R0. With `is_pattern`, a * matches any text and the result is EQUAL or UNORDERED. If
 * the loop runs out of steps, the code sets FRAME_UNREAD.
 */
void emit_compare_literal(struct generator *gen, struct substring literal, bool is_pattern);

/*
 * Copies the strings of a STORE_STRING_LIST field to the scratch buffer, with `separator` after
 * each. Takes the fetched value in R0 and FRAME_LENGTH, and the offset to copy to in R1. Puts the
 * size of the copy in R0, with LENGTH_IS_TRUNCATED if strings were left out. Jumps to `failed` if a
 * string cannot be read.
 */
void emit_copy_string_list(struct generator *gen, const struct field_fetch *field_fetch,
			   char separator, label failed);
