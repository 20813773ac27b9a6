/* A point is a place in a trampoline that calls the agent. Its actions say what to do there. */
#pragma once

#include "runtime/agent/sessions.h"

/* What one session does at a point. An action never changes once a thread can see it. */
struct action {
	const struct action *_Atomic next;
	struct session *session;
	/*
	 * The probe. All of a session's probes share one action at an exit, which then has the
	 * first of them.
	 */
	const struct table_site *site;
	const struct table_layout *layout;
	uint64_t function; /* the address of the site in this process */
	struct table_use use;
};

/* The stub in stub.c knows this layout. */
struct point {
	const struct action *_Atomic actions; /* NULL while the point is inert */
	uint64_t ip; /* the address in the original code at which the program would be */
};

/*
 * A trampoline steps over the red zone, pushes the address of a struct point, and calls this. It
 * preserves all registers and flags, and undoes the first two steps.
 */
hidden void agent_stub(void);
