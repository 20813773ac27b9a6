/*
 * Keeps track of the processes in a -p or --cgroup scope, called its members, by polling /proc.
 *
 * An application normally decides for itself whether it is in scope, at once and with no help from
 * the tracker. The tracker covers what an application cannot see: that it was moved to another
 * cgroup, that its parent has died, or that it has ancestors in another namespace. The tracker also
 * finds when all members have ended, and leads the recorder to containers' run directories.
 */
#pragma once

#include "target/cgroup.h"
#include "target/process.h"
#include "target/scope_options.h"

struct process_tracker;

/*
 * Creates a tracker whose first members are the processes or the cgroup of `scope`. Their
 * descendants are found by polling.
 */
struct error *process_tracker_create(const struct scope_options *scope,
				     struct process_tracker **ret);
/* Does nothing if `tracker` is NULL. */
void process_tracker_destroy(struct process_tracker *tracker);

/*
 * Is called for each new member, and again at a few later polls, since the process may yet exec or
 * enter a container.
 */
typedef void member_visitor(void *argument, const struct process *process);

/*
 * Finds new and ended members, and updates process_tracker_list(). Returns whether applications
 * must decide again if they are in scope, because that list has changed or a process was moved.
 */
bool process_tracker_poll(struct process_tracker *tracker, member_visitor *visit, void *argument);

/*
 * The processes that applications need to be told are in scope: those that -p named, and the
 * members that could not find that out from their own ancestors or cgroup.
 */
struct published_list {
	struct published_process processes[PUBLISHED_PROCESSES_MAX];
	uint32_t count;
	uint32_t cgroup_ns;  /* the inode of the recorder's cgroup namespace */
	bool has_overflowed; /* at some poll, more processes belonged in the list than fit */
};

/* Returns the list as of the latest poll. */
const struct published_list *process_tracker_list(const struct process_tracker *tracker);

/*
 * Adds to a -p scope a process that claims to be a member by writing to a buffer of the user `uid`.
 * This finds an orphan whose parent died before any poll had met it. The claim is accepted only if
 * the process runs as `uid` in the recorder's PID namespace, and some member has run as `uid` too.
 */
void process_tracker_admit(struct process_tracker *tracker, uid_t uid, uint32_t pid,
			   uint32_t pid_ns);
/* Returns whether the process `pid` is known as a member. */
bool process_tracker_has(const struct process_tracker *tracker, uint32_t pid);
/* Returns the scope's cgroup. In a -p scope, its `path` and `line` are NULL. */
const struct cgroup *process_tracker_cgroup(const struct process_tracker *tracker);
/* Returns whether this is a -p scope, all of whose processes have ended. */
bool process_tracker_scope_has_ended(const struct process_tracker *tracker);
