/* Completes selectors. It only reads, and what it cannot read gives no names. */
#pragma once

#include "base/units.h"
#include "cli/complete/candidates.h"

/* What a command line says of where its events are. With nothing, they are in any process. */
struct event_origins {
	struct strings programs;
	struct number_list pids;
	struct strings traces;
	bool reads_traces; /* and nothing else */
};

/* The last item of a list of selectors. */
void suggest_selectors(struct candidates *candidates, const struct event_origins *origins);
/* Names of one source without its word, such as "syscall:". */
void suggest_names_with_prefix(struct candidates *candidates, const char *prefix);
void suggest_application_events(struct candidates *candidates, const struct event_origins *origins);
