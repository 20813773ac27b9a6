/*
 * Keeps track of the processes in a -p or --cgroup scope, by polling /proc.
 *
 * An application decides for itself whether it is in scope, at once and with no help from here. The
 * census covers what it cannot see: that it was moved, that its parent has died, or ancestors in
 * another namespace. It also tells when all have ended, and leads to containers' run folders.
 */
#pragma once

#include "record/common/recorder_options.h"
#include "target/cgroup.h"
#include "target/process.h"

struct census;

struct error *census_create(const struct scope_options *scope, struct census **ret);
void census_destroy(struct census *census);

/* Called for each new member, and a few times more, since it may yet exec or enter a container. */
typedef void member_visitor(void *argument, const struct process *process);

/* Updates the posting's scope. Gives whether applications should read it again. */
bool census_poll(struct census *census, struct posting *posting, member_visitor *visit,
		 void *argument);
/* Takes in a process that says it is a member, if it is that user's and a member was. */
void census_admit(struct census *census, uid_t uid, uint32_t pid, uint32_t pid_ns);
bool census_has(const struct census *census, uint32_t pid);
/* It has no path in a scope of processes. */
const struct cgroup *census_cgroup(const struct census *census);

/* Whether the scope was of processes, and all have ended. */
bool census_is_over(const struct census *census);
/* Whether more processes needed posting than a posting holds. */
bool census_overflowed(const struct census *census);
