/*
 * Emits the code that fetches one field and stores it in a record, a saved call or a count's key.
 */
#pragma once

#include "bpf/generator.h"

enum {
	/* The offset in the scratch buffer at which a record is staged. */
	STAGED_RECORD_AT = offsetof(struct scratch, bytes),
	/*
	 * The offset in a staged record of its size so far. The size borrows the place of the time,
	 * so that the verifier cannot track its value.
	 */
	STAGED_SIZE_AT = offsetof(struct kernel_record, time),
};

/*
 * Fetches a field and stores it in the slot at offset `at` from RECORD. If the fetch fails, it
 * stores a zero word and sets `unread_bit`, which is 0 for a field that should not fail.
 *
 * For a field of fixed size, RECORD may point to anything that has its `unread_bits` where a record
 * does, and `too_large` may be 0. A field of variable size needs a staged record. Its bytes are
 * appended to that record, or the code jumps to `too_large` if the record is already too large.
 */
void emit_store_field(struct generator *gen, const struct field_fetch *field_fetch, int at,
		      uint32_t unread_bit, label too_large);
