/*
 * The run directories in which a recorder is published. The first is the recorder's own. In a -p or
 * --cgroup scope, the set also gains the run directory of each container that has a process in
 * scope, and drops it again once the container has ended.
 */
#pragma once

#include "record/user/rundir.h"

enum { RUNDIRS_MAX = 128 };

/* Set `recording` and `desc`, and zero the rest. */
struct rundir_set {
	struct recording *recording;
	const struct recorder_desc *desc; /* the description to publish */

	struct rundir *items[RUNDIRS_MAX];
	size_t count;
	bool is_published; /* rundir_set_publish() has been called */
	bool has_new;	   /* a run directory has been added since its last call */
	bool has_warned;
};

void rundir_set_destroy(struct rundir_set *set);

/*
 * Adds the run directory at `run_fd`, and takes over that descriptor even on failure. `ids` maps
 * the user ids of the processes that use the directory.
 */
struct error *rundir_set_add(struct rundir_set *set, int run_fd, const struct id_map *ids);
/*
 * Adds the run directory of a process in scope, or warns if that cannot be reached. In a -p scope
 * that is not yet published, it also creates the buffers of the process's user, which can fail.
 */
struct error *rundir_set_add_process(struct rundir_set *set, const struct process *process);

/* Publishes `desc` in every run directory. */
void rundir_set_publish(struct rundir_set *set);
/*
 * Call this after each poll of the process tracker. It drops the run directories that are no longer
 * used, and publishes `desc` again if the scope `has_changed` or a run directory is new.
 */
void rundir_set_update(struct rundir_set *set, bool has_changed);
