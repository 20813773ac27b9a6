/* A cgroup that a session is scoped to, in either version of the hierarchy. */
#pragma once

#include "base/units.h"

struct cgroup {
	char *path; /* of its directory */
	char *line; /* as /proc/PID/cgroup shows it */
};

/* Takes the path of its directory, or a path from the root of the unified hierarchy. */
struct error *cgroup_find(struct cgroup *cgroup, const char *path);
void cgroup_destroy(struct cgroup *cgroup);
/* Appends the processes in and below it. */
void cgroup_list(const struct cgroup *cgroup, struct numbers *pids);
