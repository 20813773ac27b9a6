#include "kernel/attach/event_site.h"

#include "base/memory.h"

struct event_site *event_sites_add(struct event_sites *sites, const struct kernel_source *source,
				   enum phase phase, const char *name, const char *selectors)
{
	struct event_site *site = array_push(sites->items, sites->count);
	site->source = source;
	struct event_type *first = &site->events[phase].type;
	*first = (struct event_type){ xstrdup(name), phase, LEVEL_ANY,
				      .selectors = xstrdup(selectors) };
	for (enum phase other = PHASE_EXIT; phase && other <= PHASE_COMPLETE; other++)
		site->events[other].type = (struct event_type){ event_type_phase_name(first, other),
								other, LEVEL_ANY,
								.selectors = xstrdup(selectors) };
	return site;
}
