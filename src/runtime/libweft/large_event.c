#include "runtime/libweft/large_event.h"

#include <sys/param.h>

/* Returns the greatest limit on the length of a field under which all fields fit in `room`. */
static size_t truncated_length(const struct emit_plan *plan, const struct piece *fields,
			       size_t room)
{
	size_t low = 0, high = room;
	for (size_t length = high; low < high; length = (low + high + 1) / 2) {
		size_t total = 0;
		for (unsigned i = 0; i < plan->field_count; i++)
			total += plan->shapes[i] == SHAPE_NUMBER ? 0 : MIN(fields[i].size, length);
		if (total <= room)
			low = length;
		else
			high = length - 1;
	}
	return low;
}

void gather_fields(struct gather *gather, const struct emit_plan *plan, size_t room,
		   const uint64_t *span_id, const uint64_t *values)
{
	struct piece fields[DECLARED_FIELDS_MAX];
	for (unsigned i = 0; i < plan->field_count; i++) {
		if (plan->shapes[i] == SHAPE_NUMBER) {
			fields[i] = (struct piece){ values++, plan->sizes[i] };
			room -= plan->sizes[i];
		} else {
			fields[i] = field_take(plan->shapes[i] == SHAPE_STRING, plan->sizes[i],
					       &values);
		}
	}

	size_t longest = truncated_length(plan, fields, room);
	struct piece *piece = gather->pieces;
	gather->payload = (struct payload){ .pieces = piece };
	if (span_id)
		*piece++ = (struct piece){ span_id, sizeof(*span_id) };
	for (unsigned i = 0; i < plan->field_count; i++) {
		if (plan->shapes[i] != SHAPE_NUMBER) {
			if (fields[i].size > longest) {
				fields[i].size = longest - longest % plan->sizes[i];
				gather->payload.is_truncated = true;
			}
			gather->lengths[i] = fields[i].size;
			*piece++ =
				(struct piece){ &gather->lengths[i], sizeof(gather->lengths[i]) };
		}
		*piece++ = fields[i];
	}
	*piece = (struct piece){ NULL, 0 };
	while (piece-- > gather->pieces)
		gather->payload.size += piece->size;
}
