#include "probe/probe_filters.h"

static bool programs_equal(const struct filter_program *a, const struct filter_program *b)
{
	return a->length && a->length == b->length &&
	       memcmp(a->code, b->code, a->length * sizeof(*a->code)) == 0;
}

struct error *probe_bind_filters(const struct rules *rules, struct event_site *site,
				 struct pair_filters *ret)
{
	struct kernel_event *events = site->events;
	enum probe_form form = probe_of(site)->form;
	*ret = (struct pair_filters){ 0 };
	if (form != PROBE_PAIR)
		return filter_bind(rules, events,
				   (struct bind_request){ &events->type, .filters = ALL_FILTERS },
				   form == PROBE_HIT ? &ret->entry : &ret->exit_at_exit);
	struct error *err = filter_bind_pair(rules, events, ret);
	events[PHASE_ENTRY].exit_always_recorded = program_accepts_all(&ret->exit_at_entry) ||
						   programs_equal(&ret->exit_at_entry, &ret->entry);
	return err;
}
