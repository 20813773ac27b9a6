/* Describes the fields of an event that is too large to stage, without copying them. */
#pragma once

#include "runtime/libweft/ring_writer.h"

struct gather {
	struct payload payload;
	struct piece pieces[PIECES_MAX];
	uint32_t lengths[DECLARED_FIELDS_MAX];
};

/* Cuts the longest fields so that all fit room, their lengths aside. span_id may be NULL; it and
 * values are borrowed. */
void gather_fields(struct gather *gather, const struct emit_plan *plan, size_t room,
		   const uint64_t *span_id, const uint64_t *values);

/* Reads a field that is no number from the arguments, and moves past it. */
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
	// Anything longer will be cut in any case, and this cannot overflow.
	return (struct piece){ data, (count > UINT32_MAX ? UINT32_MAX : count) * element_size };
}
