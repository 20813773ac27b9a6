#include "bpf/field_fetch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "bpf/shared_memory.h"

void kernel_event_add(struct kernel_event *event, const struct field *field,
		      const struct field_fetch *field_fetch)
{
	size_t count = event->type.field_count;
	*array_push(event->field_fetches, count) = *field_fetch;
	event_type_add_field(&event->type, field);
}

void kernel_event_add_number(struct kernel_event *event, const char *name, struct field_type type,
			     struct fetch fetch)
{
	kernel_event_add(event, &(struct field){ .name = (char *)name, .type = type },
			 &(struct field_fetch){ .fetch = fetch });
}

void kernel_event_destroy(struct kernel_event *event)
{
	event_type_destroy(&event->type);
	free(event->field_fetches);
}

uint32_t field_unread_bit(unsigned nth)
{
	return UINT32_C(1) << MIN(nth, (unsigned)__builtin_popcount(UNREAD_FIELD_BITS) - 1);
}
