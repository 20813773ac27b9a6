/*
 * Gathers an event that is too large to lay out on the stack: lists where its fields are, so that
 * they can be copied straight to the ring.
 */
#pragma once

#include "runtime/libweft/ring_writer.h"

/* An event's `payload`, and the storage for its list of pieces and its fields' lengths. */
struct gather {
	struct payload payload;
	struct piece pieces[PIECES_MAX];
	uint32_t lengths[DECLARED_FIELDS_MAX];
};

/*
 * Fills in `gather` with the fields in `values`, after the span's id unless `span_id` is NULL. The
 * longest fields are truncated so that all fields fit in `room` bytes, not counting their lengths.
 * The result points into `span_id` and `values`.
 */
void gather_fields(struct gather *gather, const struct emit_plan *plan, size_t room,
		   const uint64_t *span_id, const uint64_t *values);

/*
 * Returns the address and size of a variable-length field's data. `*values` points into the event's
 * arguments, where a string is one word with its address, and an array is an address and a count.
 * It is advanced past those words.
 */
static always_inline struct piece field_take(bool is_string, size_t element_size,
					     const uint64_t **values)
{
	const char *data = (const char *)*(*values)++;
	if (likely(is_string)) {
		if (unlikely(!data))
			data = "(null)";
		return (struct piece){ data, __builtin_strlen(data) };
	}
	uint64_t count = *(*values)++;
	if (unlikely(!data))
		return (struct piece){ "", 0 };
	// Anything longer will be truncated in any case, and this cannot overflow.
	return (struct piece){ data, (count > UINT32_MAX ? UINT32_MAX : count) * element_size };
}
