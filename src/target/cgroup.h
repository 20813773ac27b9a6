/* Finds the cgroup that --cgroup names, in cgroups v1 or v2, and lists its processes. */
#pragma once

#include "base/units.h"

struct cgroup {
	char *path; /* the path of the cgroup's directory */
	char *line; /* the line that /proc/PID/cgroup has for its processes */
};

/* Finds a cgroup by `path`, which is either its directory or its path within the v2 hierarchy. */
struct error *cgroup_find(struct cgroup *cgroup, const char *path);
void cgroup_destroy(struct cgroup *cgroup);
/* Appends the processes of the cgroup, and of all cgroups below it, to `pids`. */
void cgroup_list(const struct cgroup *cgroup, struct number_list *pids);
