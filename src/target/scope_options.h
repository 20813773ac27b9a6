/* Which processes the user wants to trace, on which CPUs, and for how long. */
#pragma once

#include "base/units.h"
#include "target/preload_env.h"

enum scope_kind { SCOPE_NONE, SCOPE_COMMAND, SCOPE_PIDS, SCOPE_CGROUP, SCOPE_ALL };

struct scope_options {
	enum scope_kind kind;
	struct number_list pids; /* the processes of -p */
	const char *cgroup;	 /* the argument of --cgroup, or NULL */
	struct number_list cpus; /* the CPUs to trace, or empty for all */
	/*
	 * The command to run, or NULL. Unless `kind` is SCOPE_COMMAND, it does not choose the
	 * processes to trace, and its end only ends the recording.
	 */
	char **command;
	const char *user; /* the user to run `command` as, or NULL */
	struct preload_options preload;
	uint64_t duration; /* how many nanoseconds to trace for, or 0 for no limit */
};
