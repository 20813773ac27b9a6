/*
 * Suggests the names of events for shell completion. It changes nothing and needs no privileges. A
 * source of names that cannot be read is passed over in silence.
 */
#pragma once

#include "base/units.h"
#include "cli/complete/candidates.h"

/*
 * Where a command line says that its events come from. If all the lists are empty, the events of
 * every running process are suggested.
 */
struct event_origins {
	struct strings programs;
	struct number_list pids;
	struct strings traces;
	bool reads_traces; /* the command reads traces, so names come from traces alone */
};

/* Completes the last item of the typed text, which is a list of selectors separated by commas. */
void suggest_selectors(struct candidates *candidates, const struct event_origins *origins);

/*
 * Suggests the events whose selectors begin with `prefix`, such as "syscall:". The user types the
 * names without that prefix, so they are suggested without it.
 */
void suggest_names_with_prefix(struct candidates *candidates, const char *prefix);

/* Suggests the application events that the programs and processes in `origins` declare. */
void suggest_application_events(struct candidates *candidates, const struct event_origins *origins);
