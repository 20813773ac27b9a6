/* Which processes the user wants to trace, on which CPUs, and for how long. */
#pragma once

#include "base/units.h"
#include "target/preload_env.h"

enum scope_kind { SCOPE_NONE, SCOPE_COMMAND, SCOPE_PIDS, SCOPE_CGROUP, SCOPE_ALL };

struct scope_options {
	enum scope_kind kind;
	struct numbers pids;
	const char *cgroup;
	struct numbers cpus; /* empty for all */
	char **command;	     /* with another kind of scope, it only sets the length */
	const char *user;
	struct preload_options compat;
	uint64_t duration; /* 0 for no limit */
};
