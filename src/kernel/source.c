#include "kernel/source.h"

#include "base/memory.h"
#include "expr/typed.h"

struct point *points_add(struct points *points, const struct source *source, enum half half,
			 const char *name, const char *spellings)
{
	struct point *point = array_push(points->items, points->count);
	point->source = source;
	struct event_type *first = &point->events[half].type;
	*first = (struct event_type){ xstrdup(name), half, LEVEL_ANY,
				      .spellings = xstrdup(spellings) };
	for (enum half other = HALF_EXIT; half && other <= HALF_PAIR; other++)
		point->events[other].type = (struct event_type){ event_type_half_name(first, other),
								 other, LEVEL_ANY,
								 .spellings = xstrdup(spellings) };
	return point;
}

static void add_new_fields(struct kernel_event *into, const struct kernel_event *from)
{
	for (size_t i = 0; i < from->type.field_count; i++) {
		const struct field *field = &from->type.fields[i];
		if (typed_find(&into->type, NAME_FIELD,
			       (struct word){ field->name, strlen(field->name) }) < 0)
			kernel_event_add(into, field, &from->readings[i]);
	}
}

void point_describe_pair(struct point *point)
{
	struct kernel_event *pair = &point->events[HALF_PAIR];
	add_new_fields(pair, &point->events[HALF_EXIT]);
	kernel_event_add_number(pair, "duration", (struct field_type)TYPE_U64,
				(struct fetch){ FROM_FRAME, .index = FRAME_DURATION });
	add_new_fields(pair, &point->events[HALF_ENTRY]);
}
