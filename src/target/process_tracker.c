#include "target/process_tracker.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "runtime/shm/proc.h"
#include "target/cgroup.h"

enum { VISITS_END = 64 };

struct member {
	struct process process;
	unsigned polls;
};

struct census {
	struct cgroup cgroup; /* has no path in a scope of processes */
	struct posted_process targets[POSTED_PROCESSES_MAX];
	uint32_t target_pids[POSTED_PROCESSES_MAX];
	uint32_t target_count;
	struct numbers uids; /* that members have had */
	struct map members;
	struct map outsiders;
	uint64_t last_poll; /* in ticks */
	bool overflowed;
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

static struct error *add_target(struct census *census, uint32_t pid)
{
	const struct member *member = pid ? add_member(&census->members, pid) : NULL;
	if (!member)
		return error_new("there is no process %u", pid);
	if (member->process.tgid != pid)
		return error_new("%u is a thread; its process is %u", pid, member->process.tgid);
	if (geteuid() != 0 && member->process.uid != geteuid())
		return error_new("process %u belongs to user %u; run weft as that user, or as root",
				 pid, member->process.uid);
	if (census->target_count == POSTED_PROCESSES_MAX)
		return error_usage("-p takes at most %d processes; use --cgroup or -a",
				   POSTED_PROCESSES_MAX);
	census->target_pids[census->target_count] = pid;
	census->targets[census->target_count++] = member->process.posted;
	return NULL;
}

struct error *census_create(const struct scope_options *scope, struct census **ret)
{
	struct census *census = xcalloc(1, sizeof(*census));
	struct error *err = scope->cgroup ? cgroup_find(&census->cgroup, scope->cgroup) : NULL;
	if (census->cgroup.line && strlen(census->cgroup.line) >= POSTED_CGROUP_MAX)
		err = error_new("the cgroup's path is longer than %d bytes", POSTED_CGROUP_MAX - 1);
	for (size_t i = 0; i < scope->pids.count && !err; i++)
		err = add_target(census, scope->pids.items[i]);
	if (err)
		census_destroy(census);
	else
		*ret = census;
	return err;
}

void census_destroy(struct census *census)
{
	if (!census)
		return;
	cgroup_destroy(&census->cgroup);
	free(census->uids.items);
	map_destroy(&census->members, free);
	map_destroy(&census->outsiders, NULL);
	free(census);
}

/* Moves a member to the new table, if it is still that process. */
static bool carry_over(struct census *census, struct map *members, uint32_t pid)
{
	const struct member *known = map_get(&census->members, pid);
	struct proc_stat stat;
	if (!known || !proc_stat_read(pid, &stat) || stat.ended ||
	    stat.start != known->process.start)
		return false;
	struct member *member = memcpy(xcalloc(1, sizeof(*member)), known, sizeof(*known));
	member->process.parent = stat.parent;
	free(map_put(members, pid, member));
	return true;
}

/* Reads only the processes that are new since the last poll. */
static void poll_trees(struct census *census, struct map *members)
{
	struct map outsiders = { 0 };
	scoped_free struct proc_stat *fresh = NULL;
	size_t fresh_count = 0;
	scoped_dir DIR *listing = folder_open(AT_FDCWD, "/proc");
	for (uint32_t pid; (pid = folder_next_id(listing));) {
		struct proc_stat stat;
		if (pid == (uint32_t)getpid() || carry_over(census, members, pid))
			continue;
		map_put(&outsiders, pid, census);
		if (!map_get(&census->outsiders, pid) && proc_stat_read(pid, &stat))
			*array_push(fresh, fresh_count) = stat;
	}
	for (bool grew = true; grew;) {
		grew = false;
		for (size_t i = 0; i < fresh_count; i++)
			if (!map_get(members, fresh[i].pid) &&
			    (map_get(members, fresh[i].parent) ||
			     map_get(&census->members, fresh[i].parent)))
				grew |= add_member(members, fresh[i].pid) != NULL;
	}
	map_destroy(&census->outsiders, NULL);
	census->outsiders = outsiders;
}

/* Gives whether a process was moved in or out, rather than forked or ended. */
static bool poll_cgroup(struct census *census, struct map *members)
{
	struct numbers pids = { 0 };
	cgroup_list(&census->cgroup, &pids);
	bool moved = false;
	for (size_t i = 0; i < pids.count; i++)
		if (!carry_over(census, members, pids.items[i]))
			add_member(members, pids.items[i]);
	for (size_t i = 0; i < pids.count; i++) {
		const struct member *member = map_get(members, pids.items[i]);
		if (member && !member->polls)
			moved |= member->process.start < census->last_poll ||
				 !map_get(&census->members, member->process.parent);
	}
	free(pids.items);

	map_for_each (const struct member, member, &census->members) {
		struct proc_stat stat;
		if (!map_get(members, member->process.pid))
			moved |= proc_stat_read(member->process.pid, &stat) && !stat.ended;
	}
	return moved;
}

/* Whether a member could not find out for itself that it is one. */
static bool needs_posting(const struct census *census, const struct process *process,
			  uint32_t own_cgroup_ns)
{
	if (census->cgroup.path && process->cgroup_ns == own_cgroup_ns)
		return false;
	for (uint32_t i = 0; i < census->target_count; i++)
		if (memcmp(&census->targets[i], &process->posted, sizeof(process->posted)) == 0)
			return false;
	const struct member *parent = map_get(&census->members, process->parent);
	return !parent || parent->process.posted.pid_ns != process->posted.pid_ns ||
	       parent->process.cgroup_ns != process->cgroup_ns;
}

static int compare_posted(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct posted_process));
}

static bool update_posting(struct census *census, struct posting *posting)
{
	// The targets stay after they end, since their forked children know them as ancestors.
	struct posted_process list[POSTED_PROCESSES_MAX];
	uint32_t count = census->target_count;
	memcpy(list, census->targets, sizeof(list));
	posting->cgroup_ns = proc_namespace(0, "cgroup");
	map_for_each (const struct member, member, &census->members) {
		if (!needs_posting(census, &member->process, posting->cgroup_ns))
			continue;
		if (count < POSTED_PROCESSES_MAX)
			list[count++] = member->process.posted;
		else
			census->overflowed = true;
	}
	qsort(list, count, sizeof(*list), compare_posted);

	bool changed = count != posting->process_count ||
		       memcmp(list, posting->processes, count * sizeof(*list)) != 0;
	memcpy(posting->processes, list, count * sizeof(*list));
	posting->process_count = count;
	if (census->cgroup.line)
		memcpy(posting->cgroup, census->cgroup.line, strlen(census->cgroup.line) + 1);
	return changed;
}

/* So that a later process with a dead target's id is not taken for it. */
static void note_ended_targets(struct census *census)
{
	for (uint32_t i = 0; i < census->target_count; i++) {
		if (census->targets[i].end || map_get(&census->members, census->target_pids[i]))
			continue;
		struct time_offsets offsets = { 0 };
		proc_time_offsets(&offsets);
		census->targets[i].end =
			(clock_ns(CLOCK_BOOTTIME) - offsets.boottime) / NS_PER_TICK;
	}
}

bool census_poll(struct census *census, struct posting *posting, member_visitor *visit,
		 void *argument)
{
	uint64_t now = clock_ns(CLOCK_BOOTTIME) / NS_PER_TICK;
	struct map members = { 0 };
	bool moved = false;
	if (census->cgroup.path)
		moved = poll_cgroup(census, &members);
	else
		poll_trees(census, &members);
	map_destroy(&census->members, free);
	census->members = members;
	census->last_poll = now;
	note_ended_targets(census);

	map_for_each (struct member, member, &members) {
		if (member->polls == VISITS_END)
			continue;
		member->polls++;
		if (powerof2(member->polls) && process_read(member->process.pid, &member->process))
			visit(argument, &member->process);
		if (!numbers_have(&census->uids, member->process.uid))
			*array_push(census->uids.items, census->uids.count) = member->process.uid;
	}
	return update_posting(census, posting) || moved;
}

void census_admit(struct census *census, uid_t uid, uint32_t pid, uint32_t pid_ns)
{
	struct process process;
	if (!census->cgroup.path && pid && numbers_have(&census->uids, uid) &&
	    !map_get(&census->members, pid) && pid_ns == proc_namespace(0, "pid") &&
	    process_read(pid, &process) && process.uid == uid && process.tgid == pid)
		add_member(&census->members, pid);
}

bool census_has(const struct census *census, uint32_t pid)
{
	return map_get(&census->members, pid);
}

const struct cgroup *census_cgroup(const struct census *census)
{
	return &census->cgroup;
}

bool census_is_over(const struct census *census)
{
	return !census->cgroup.path && !census->members.count;
}

bool census_overflowed(const struct census *census)
{
	return census->overflowed;
}
