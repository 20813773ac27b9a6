/* Filters, records and counts a probe's events, whatever their fields. hit.c has the fast path. */
#pragma once

#include "runtime/agent/calls.h"

/* One pass through a point, for one of its actions. */
struct passage {
	struct thread_row *row;
	struct session_link *link;
	const struct action *action;
	struct hit *hit;
};

/* Handles a probe's own point: its instant event or entry, and the beginning of its call. */
void events_enter(const struct passage *passage);
/* Handles the end of `call`, whose state was `state`. */
void events_leave(const struct passage *passage, const struct call *call, enum call_state state);

/*
 * Records an event of a site without filtering it. `call` is the call that ends, or NULL. Returns
 * the record's timestamp.
 */
uint64_t events_record(const struct passage *passage, const struct table_site *site,
		       enum phase phase, const struct call *call);

/* Counts the events of a call as lost, since there is no memory to follow it. */
void events_lose_call(const struct passage *passage);
