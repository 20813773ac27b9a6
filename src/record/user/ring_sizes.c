#include "record/user/ring_sizes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/dir_listing.h"
#include "base/memory.h"
#include "record/common/cpus.h"
#include "target/cgroup.h"
#include "target/process.h"

#define FOREIGN_ROOM_MIN (32 * MIB)

/* The processes of a large scope are alike enough for the first ones to speak for all. */
enum { PROCESSES_SAMPLED = 256 };

static void list_processes(const struct scope_options *scope, struct number_list *pids)
{
	for (size_t i = 0; i < scope->pids.count; i++)
		*array_push(pids->items, pids->count) = scope->pids.items[i];
	if (scope->kind == SCOPE_CGROUP) {
		scoped(cgroup_destroy) struct cgroup cgroup = { 0 };
		struct error *err = cgroup_find(&cgroup, scope->cgroup);
		if (!err)
			cgroup_list(&cgroup, pids);
		error_destroy(err);
	}
	pids->count = MIN(pids->count, PROCESSES_SAMPLED);
}

uint64_t scope_measure_room(const struct scope_options *scope)
{
	struct number_list pids = { 0 };
	list_processes(scope, &pids);
	uint64_t room = UINT64_MAX;
	for (size_t i = 0; i < pids.count; i++) {
		struct process process;
		scoped_fd int fd =
			process_read(pids.items[i], &process) ? process_open_rundir(&process) : -1;
		struct statvfs info;
		if (fd >= 0 && fstatvfs(fd, &info) == 0 && info.f_blocks)
			room = MIN(room, info.f_bavail * info.f_frsize);
	}
	free(pids.items);
	// A process chooses its own run directory, and must not be able to starve all the others.
	return MAX(room, FOREIGN_ROOM_MIN);
}

static uint32_t count_traced(const struct buffer_geometry *geometry, const struct cpu_set *among)
{
	uint32_t count = 0;
	for (uint32_t cpu = 0; cpu < geometry->cpu_count; cpu++)
		count += geometry->cpus[cpu] == CPU_TRACED && (!among || cpu_set_has(among, cpu));
	return count;
}

/*
 * CPUs that are offline may come back. They get rings too, unless all rings would then be smaller.
 */
static void add_offline_cpus(struct buffer_geometry *geometry, uint64_t room)
{
	struct number_list present = { 0 };
	read_cpu_list("present", &present);
	if (default_ring_size(present.count, TOTAL_SIZE_DEFAULT_MAX, room) >= geometry->ring_size)
		for (size_t i = 0; i < present.count; i++)
			if (present.items[i] < geometry->cpu_count)
				geometry->cpus[present.items[i]] = CPU_TRACED;
	free(present.items);
}

static void add_process_affinity(struct cpu_set *set, uint32_t pid)
{
	scoped_free char *path = xasprintf("/proc/%u/task", pid);
	scoped_dir DIR *listing = dir_open(AT_FDCWD, path);
	for (uint32_t tid; (tid = dir_next_id(listing));)
		cpu_set_add_affinity(set, (pid_t)tid);
}

/*
 * Adds the CPUs that the scope is expected to run on to `expected`. Returns true if the scope is a
 * COMMAND that a cpuset confines to those CPUs.
 */
static bool find_expected_cpus(const struct buffer_geometry *geometry,
			       const struct scope_options *scope, struct cpu_set *expected)
{
	struct number_list pids = { 0 };
	list_processes(scope, &pids);
	for (size_t i = 0; i < pids.count; i++)
		add_process_affinity(expected, pids.items[i]);
	free(pids.items);
	if (pids.count)
		return false;

	struct cpu_set cpuset = { 0 }, online = { 0 };
	cpu_set_add_cpuset(&cpuset);
	cpu_set_add_online(&online);
	bool is_confined = count_traced(geometry, &cpuset) < count_traced(geometry, &online);
	if (is_confined)
		*expected = cpuset;
	else if (scope->kind == SCOPE_COMMAND)
		cpu_set_add_affinity(expected, 0);
	else
		*expected = online;
	return is_confined && scope->kind == SCOPE_COMMAND;
}

/* A division of the CPUs into those with large rings and those with small rings. */
struct split {
	uint64_t large_count, large_size;
	uint64_t small_count, small_size;
};

static uint64_t split_total(const struct split *split)
{
	return split->large_count * split->large_size + split->small_count * split->small_size;
}

/* Both sizes begin as the one that all CPUs would share, and stay so if a split gains nothing. */
static void split_default_size(struct split *split, bool is_confined, uint64_t room)
{
	uint64_t even = split->large_size, count = split->large_count + split->small_count;
	uint64_t large = default_ring_size(split->large_count, TOTAL_SIZE_DEFAULT_MAX, room);
	bool lacks_room = even < default_ring_size(count, TOTAL_SIZE_DEFAULT_MAX, UINT64_MAX);
	if (large <= even || !(is_confined || lacks_room))
		return;
	split->large_size = large;
	// A confined command reaches the other CPUs only if its cpuset changes.
	if (is_confined)
		split->small_size =
			MIN(even, default_ring_size(split->small_count, TOTAL_SIZE_DEFAULT_MAX / 4,
						    room / 2));
	while (split_total(split) > room / 3 &&
	       split->large_size > MAX(2 * even, RING_SIZE_FOR_ANY_EVENT))
		split->large_size /= 2;
	while (split_total(split) > room / 3 && split->small_size > RING_SIZE_MIN)
		split->small_size /= 2;
}

/* Every CPU gets the size that the user gave, unless that would nearly fill the run directory. */
static void split_given_size(struct split *split, uint64_t room)
{
	if (split_total(split) > room - room / 4)
		split->small_size =
			MIN(split->small_size,
			    default_ring_size(split->small_count, TOTAL_SIZE_DEFAULT_MAX, room));
}

void geometry_fit_scope(struct buffer_geometry *geometry, const struct recorder_options *options,
			uint64_t room)
{
	if (options->scope.cpus.count)
		return;
	add_offline_cpus(geometry, room);
	// A counting recorder has a table where the rings would be.
	if (options->rules.mode == RECORDER_COUNTS)
		return;

	struct cpu_set expected = { 0 };
	bool is_confined = find_expected_cpus(geometry, &options->scope, &expected);
	uint32_t count = count_traced(geometry, &expected);
	struct split split = { count, geometry->ring_size, count_traced(geometry, NULL) - count,
			       geometry->ring_size };
	if (!split.large_count || !split.small_count)
		return;
	if (options->buffer_size)
		split_given_size(&split, room);
	else
		split_default_size(&split, is_confined, room);
	if (split.small_size == split.large_size || split_total(&split) > room)
		return;

	geometry->ring_size = split.large_size;
	geometry->small_ring_shift = __builtin_ctzll(split.large_size / split.small_size);
	for (uint32_t cpu = 0; cpu < geometry->cpu_count; cpu++)
		if (geometry->cpus[cpu] == CPU_TRACED && !cpu_set_has(&expected, cpu))
			geometry->cpus[cpu] = CPU_SMALL_RING;
}
