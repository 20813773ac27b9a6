#include "target/process_tracker.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/map.h"
#include "runtime/shm/proc.h"
#include "target/cgroup.h"

enum { VISITED_POLLS_MAX = 64 };

struct member {
	struct process process;
	unsigned polls;
};

struct process_tracker {
	struct cgroup cgroup; /* has no path in a -p scope */
	struct published_process targets[PUBLISHED_PROCESSES_MAX];
	uint32_t target_pids[PUBLISHED_PROCESSES_MAX];
	uint32_t target_count;
	struct number_list uids; /* every user that a member has run as */
	struct map members;
	struct map outsiders;
	uint64_t last_poll; /* the time of the last poll, in ticks since boot */
	struct published_list published;
};

static struct member *add_member(struct map *members, uint32_t pid)
{
	struct process process;
	if (!process_read(pid, &process))
		return NULL;
	struct member *member = xcalloc(1, sizeof(*member));
	member->process = process;
	free(map_put(members, pid, member));
	return member;
}

static struct error *add_target(struct process_tracker *tracker, uint32_t pid)
{
	const struct member *member = pid ? add_member(&tracker->members, pid) : NULL;
	if (!member)
		return error_new("there is no process %u", pid);
	if (member->process.tgid != pid)
		return error_new("%u is a thread; its process is %u", pid, member->process.tgid);
	if (geteuid() != 0 && member->process.uid != geteuid())
		return error_new("process %u belongs to user %u; run weft as that user, or as root",
				 pid, member->process.uid);
	if (tracker->target_count == PUBLISHED_PROCESSES_MAX)
		return error_usage("-p takes at most %d processes; use --cgroup or -a",
				   PUBLISHED_PROCESSES_MAX);
	tracker->target_pids[tracker->target_count] = pid;
	tracker->targets[tracker->target_count++] = member->process.published;
	return NULL;
}

struct error *process_tracker_create(const struct scope_options *scope,
				     struct process_tracker **ret)
{
	struct process_tracker *tracker = xcalloc(1, sizeof(*tracker));
	struct error *err = scope->cgroup ? cgroup_find(&tracker->cgroup, scope->cgroup) : NULL;
	if (tracker->cgroup.line && strlen(tracker->cgroup.line) >= PUBLISHED_CGROUP_MAX)
		err = error_new("the cgroup's path is longer than %d bytes",
				PUBLISHED_CGROUP_MAX - 1);
	for (size_t i = 0; i < scope->pids.count && !err; i++)
		err = add_target(tracker, scope->pids.items[i]);
	if (err)
		process_tracker_destroy(tracker);
	else
		*ret = tracker;
	return err;
}

void process_tracker_destroy(struct process_tracker *tracker)
{
	if (!tracker)
		return;
	cgroup_destroy(&tracker->cgroup);
	free(tracker->uids.items);
	map_destroy(&tracker->members, free);
	map_destroy(&tracker->outsiders, NULL);
	free(tracker);
}

/* Copies a member to the new table, if its pid still belongs to the same process. */
static bool carry_over(struct process_tracker *tracker, struct map *members, uint32_t pid)
{
	const struct member *known = map_get(&tracker->members, pid);
	struct proc_stat stat;
	if (!known || !proc_stat_read(pid, &stat) || stat.ended ||
	    stat.start != known->process.start)
		return false;
	struct member *member = memcpy(xcalloc(1, sizeof(*member)), known, sizeof(*known));
	member->process.parent = stat.parent;
	free(map_put(members, pid, member));
	return true;
}

/* Finds the members of a -p scope. Of the other processes, it reads only those that are new. */
static void poll_trees(struct process_tracker *tracker, struct map *members)
{
	struct map outsiders = { 0 };
	scoped_free struct proc_stat *fresh = NULL;
	size_t fresh_count = 0;
	scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc");
	for (uint32_t pid; (pid = dir_next_id(listing));) {
		struct proc_stat stat;
		if (pid == (uint32_t)getpid() || carry_over(tracker, members, pid))
			continue;
		map_put(&outsiders, pid, tracker);
		if (!map_get(&tracker->outsiders, pid) && proc_stat_read(pid, &stat))
			*array_push(fresh, fresh_count) = stat;
	}
	for (bool grew = true; grew;) {
		grew = false;
		for (size_t i = 0; i < fresh_count; i++)
			if (!map_get(members, fresh[i].pid) &&
			    (map_get(members, fresh[i].parent) ||
			     map_get(&tracker->members, fresh[i].parent)))
				grew |= add_member(members, fresh[i].pid) != NULL;
	}
	map_destroy(&tracker->outsiders, NULL);
	tracker->outsiders = outsiders;
}

/*
 * Finds the members of a cgroup. Returns whether a process was moved in or out, rather than forked
 * or ended.
 */
static bool poll_cgroup(struct process_tracker *tracker, struct map *members)
{
	struct number_list pids = { 0 };
	cgroup_list(&tracker->cgroup, &pids);
	bool moved = false;
	for (size_t i = 0; i < pids.count; i++)
		if (!carry_over(tracker, members, pids.items[i]))
			add_member(members, pids.items[i]);
	for (size_t i = 0; i < pids.count; i++) {
		const struct member *member = map_get(members, pids.items[i]);
		if (member && !member->polls)
			moved |= member->process.start < tracker->last_poll ||
				 !map_get(&tracker->members, member->process.parent);
	}
	free(pids.items);

	map_for_each (const struct member, member, &tracker->members) {
		struct proc_stat stat;
		if (!map_get(members, member->process.pid))
			moved |= proc_stat_read(member->process.pid, &stat) && !stat.ended;
	}
	return moved;
}

/* Returns whether a member could not find out for itself that it is in scope. */
static bool needs_publishing(const struct process_tracker *tracker, const struct process *process,
			     uint32_t own_cgroup_ns)
{
	if (tracker->cgroup.path && process->cgroup_ns == own_cgroup_ns)
		return false;
	for (uint32_t i = 0; i < tracker->target_count; i++)
		if (memcmp(&tracker->targets[i], &process->published, sizeof(process->published)) ==
		    0)
			return false;
	const struct member *parent = map_get(&tracker->members, process->parent);
	return !parent || parent->process.published.pid_ns != process->published.pid_ns ||
	       parent->process.cgroup_ns != process->cgroup_ns;
}

static int compare_published(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct published_process));
}

/* Returns whether the list has changed. */
static bool update_published_list(struct process_tracker *tracker)
{
	struct published_list *published = &tracker->published;
	// The targets stay after they end, since their forked children know them as ancestors.
	struct published_process list[PUBLISHED_PROCESSES_MAX];
	uint32_t count = tracker->target_count;
	memcpy(list, tracker->targets, sizeof(list));
	published->cgroup_ns = proc_namespace(0, "cgroup");
	map_for_each (const struct member, member, &tracker->members) {
		if (!needs_publishing(tracker, &member->process, published->cgroup_ns))
			continue;
		if (count < PUBLISHED_PROCESSES_MAX)
			list[count++] = member->process.published;
		else
			published->has_overflowed = true;
	}
	qsort(list, count, sizeof(*list), compare_published);

	bool changed = count != published->count ||
		       memcmp(list, published->processes, count * sizeof(*list)) != 0;
	memcpy(published->processes, list, count * sizeof(*list));
	published->count = count;
	return changed;
}

/* Notes when each target ended, so that a later process with its pid is not taken for it. */
static void note_ended_targets(struct process_tracker *tracker)
{
	for (uint32_t i = 0; i < tracker->target_count; i++) {
		if (tracker->targets[i].end || map_get(&tracker->members, tracker->target_pids[i]))
			continue;
		struct time_offsets offsets = { 0 };
		proc_time_offsets(&offsets);
		tracker->targets[i].end =
			(clock_ns(CLOCK_BOOTTIME) - offsets.boottime) / NS_PER_TICK;
	}
}

bool process_tracker_poll(struct process_tracker *tracker, member_visitor *visit, void *argument)
{
	uint64_t now = clock_ns(CLOCK_BOOTTIME) / NS_PER_TICK;
	struct map members = { 0 };
	bool moved = false;
	if (tracker->cgroup.path)
		moved = poll_cgroup(tracker, &members);
	else
		poll_trees(tracker, &members);
	map_destroy(&tracker->members, free);
	tracker->members = members;
	tracker->last_poll = now;
	note_ended_targets(tracker);

	map_for_each (struct member, member, &members) {
		if (member->polls == VISITED_POLLS_MAX)
			continue;
		member->polls++;
		if (powerof2(member->polls) && process_read(member->process.pid, &member->process))
			visit(argument, &member->process);
		if (!number_list_has(&tracker->uids, member->process.uid))
			*array_push(tracker->uids.items, tracker->uids.count) = member->process.uid;
	}
	return update_published_list(tracker) || moved;
}

void process_tracker_admit(struct process_tracker *tracker, uid_t uid, uint32_t pid,
			   uint32_t pid_ns)
{
	struct process process;
	if (!tracker->cgroup.path && pid && number_list_has(&tracker->uids, uid) &&
	    !map_get(&tracker->members, pid) && pid_ns == proc_namespace(0, "pid") &&
	    process_read(pid, &process) && process.uid == uid && process.tgid == pid)
		add_member(&tracker->members, pid);
}

bool process_tracker_has(const struct process_tracker *tracker, uint32_t pid)
{
	return map_get(&tracker->members, pid);
}

const struct cgroup *process_tracker_cgroup(const struct process_tracker *tracker)
{
	return &tracker->cgroup;
}

bool process_tracker_scope_has_ended(const struct process_tracker *tracker)
{
	return !tracker->cgroup.path && !tracker->members.count;
}

const struct published_list *process_tracker_list(const struct process_tracker *tracker)
{
	return &tracker->published;
}
