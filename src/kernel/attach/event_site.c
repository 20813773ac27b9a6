#include "kernel/attach/event_site.h"

#include "base/memory.h"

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
