/*
 * Keeps track of the processes in a -p or --cgroup scope, by polling /proc.
 *
 * An application decides for itself whether it is in scope, at once and with no help from here. The
 * census covers what it cannot see: that it was moved, that its parent has died, or ancestors in
 * another namespace. It also tells when all have ended, and leads to containers' run directories.
 */
#pragma once

#include "target/cgroup.h"
#include "target/process.h"
#include "target/scope_options.h"

struct process_tracker;

struct error *process_tracker_create(const struct scope_options *scope,
				     struct process_tracker **ret);
void process_tracker_destroy(struct process_tracker *tracker);

/* Called for each new member, and a few times more, since it may yet exec or enter a container. */
typedef void member_visitor(void *argument, const struct process *process);

/* Updates the posting's scope. Gives whether applications should read it again. */
bool process_tracker_poll(struct process_tracker *tracker, struct recorder_desc *desc,
			  member_visitor *visit, void *argument);
/* Takes in a process that says it is a member, if it is that user's and a member was. */
void process_tracker_admit(struct process_tracker *tracker, uid_t uid, uint32_t pid,
			   uint32_t pid_ns);
bool process_tracker_has(const struct process_tracker *tracker, uint32_t pid);
/* It has no path in a scope of processes. */
const struct cgroup *process_tracker_cgroup(const struct process_tracker *tracker);

/* Whether the scope was of processes, and all have ended. */
bool process_tracker_scope_has_ended(const struct process_tracker *tracker);
/* Whether more processes needed posting than a posting holds. */
bool process_tracker_overflowed(const struct process_tracker *tracker);
