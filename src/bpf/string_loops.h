/*
 * Work on text of any length. Each step is a call from bpf_loop(), and all its state is in the
 * scratch, so the verifier has little to check.
 */
#pragma once

#include "bpf/generator.h"

/* Where in the scratch a filter's two texts are. Each ends with a NUL. */
enum {
	TEXT_BUFFER_SIZE = STRINGS_SIZE_MAX + STRING_BUFFER_SIZE + 6,
	TEXT_FIRST = offsetof(struct scratch, bytes),
	TEXT_SECOND = TEXT_FIRST + TEXT_BUFFER_SIZE,
	COUNT_SCRATCH_AT = (TEXT_SECOND + TEXT_BUFFER_SIZE + 7) / 8 *
			   8, /* which formulas therefore leave alone */
};

/* Each gives in R0 how the first text stands to the other, as an enum ordering. */
void emit_compare_texts(struct generator *gen);
/* The literal has a filter's escapes. With is_pattern, the result is EQUAL or UNORDERED. */
void emit_compare_literal(struct generator *gen, struct word literal, bool is_pattern);

/*
 * Takes a STORE_STRING_LIST that was just fetched, and in R1 an offset in the scratch. Copies the
 * strings there, each followed by the separator. Gives their size in R0, with LENGTH_IS_TRUNCATED
 * if more remain.
 */
void emit_copy_string_list(struct generator *gen, const struct field_fetch *field_fetch,
			   char separator, label failed);
