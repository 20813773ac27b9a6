/* Completes selectors. It only reads, and what it cannot read gives no names. */
#pragma once

#include "base/units.h"
#include "cli/complete/candidates.h"

/* What a command line says of where its events are. With nothing, they are in any process. */
struct event_places {
	struct strings programs;
	struct number_list pids;
	struct strings traces;
	bool reads_traces; /* and nothing else */
};

/* The last item of a list of selectors. */
void offer_selectors(struct candidates *candidates, const struct event_places *places);
/* Names of one source without its word, such as "syscall:". */
void offer_names_of(struct candidates *candidates, const char *word);
void offer_application_events(struct candidates *candidates, const struct event_places *places);
