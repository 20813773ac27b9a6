/* Runs a session until its scope ends, its time is up or the user stops it. */
#pragma once

#include "session/session.h"

struct outcome {
	bool has_trace;
	char *path; /* for the caller to free */
	struct totals totals;
	bool has_gaps;
	bool write_failed;
	/* The command's, 126 or 127 if it could not be run, or 128 + the signal that it outlived.
	 */
	int status;
};

struct foreground_hooks {
	warning_handler *warn;
	void (*started)(const char *path);
	/* A few times a second. awaits_descendants: the command has ended, and they have not. */
	void (*progress)(const struct totals *totals, bool awaits_descendants);
	/* The trace is complete. The kernel's slow hooks have yet to be detached. */
	void (*finished)(const struct session_options *options, const struct outcome *outcome,
			 size_t slow_hooks);
};

struct error *foreground_run(const struct session_options *options,
			     const struct foreground_hooks *hooks, struct outcome *outcome);
