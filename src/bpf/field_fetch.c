#include "bpf/field_fetch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "bpf/shared_memory.h"

void kernel_event_add(struct kernel_event *event, const struct field *field,
		      const struct reading *reading)
{
	size_t count = event->type.field_count;
	*array_push(event->readings, count) = *reading;
	event_type_add(&event->type, field);
}

void kernel_event_add_number(struct kernel_event *event, const char *name, struct field_type type,
			     struct fetch fetch)
{
	kernel_event_add(event, &(struct field){ .name = (char *)name, .type = type },
			 &(struct reading){ .fetch = fetch });
}

void kernel_event_destroy(struct kernel_event *event)
{
	event_type_destroy(&event->type);
	free(event->readings);
}

uint32_t reading_mark(unsigned nth)
{
	return UINT32_C(1) << MIN(nth, (unsigned)__builtin_popcount(MARKS_OF_FIELDS) - 1);
}
