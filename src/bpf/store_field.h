/*
 * Emits the code that fetches one field and stores it in a record, a saved call or a count's key.
 */
#pragma once

#include "bpf/generator.h"

enum {
	/*
	 * The offset in the scratch buffer at which a record is staged, which means built before it
	 * is copied to the ring.
	 */
	STAGED_RECORD_AT = offsetof(struct scratch, bytes),
	/*
	 * The offset in a staged record of the word that holds its size so far. The size is kept
	 * where the time will go, because the verifier does not track values in that memory.
	 */
	STAGED_SIZE_AT = offsetof(struct kernel_record, time),
};

/*
 * Fetches a field and stores it in the slot at offset `at` in the record that the register RECORD
 * points to. If the fetch fails, the code stores a zero word, and sets `unread_bit` in the record's
 * `unread_bits`. Pass an `unread_bit` of 0 for a field that should not fail.
 *
 * For a field of fixed size, RECORD may point to anything that has its `unread_bits` where a record
 * does, and `too_large` may be 0. A field of variable size needs a staged record. Its bytes are
 * appended to that record, or the code jumps to `too_large` if the record is already too large.
 */
void emit_store_field(struct generator *gen, const struct field_fetch *field_fetch, int at,
		      uint32_t unread_bit, label too_large);
