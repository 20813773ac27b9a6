#include "record/user/rundir_set.h"

#include <sys/stat.h>
#include <unistd.h>

#include "record/user/buffer_reader.h"
#include "runtime/shm/rundir_files.h"

/* How long a container's run directory is kept after its last process in scope has ended. */
#define UNUSED_TIMEOUT (2 * NS_PER_S)

void rundir_set_destroy(struct rundir_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		rundir_destroy(set->items[i]);
}

struct error *rundir_set_add(struct rundir_set *set, int run_fd, const struct id_map *ids)
{
	if (set->count == RUNDIRS_MAX) {
		close(run_fd);
		return error_new("a recording can use at most %d run directories", RUNDIRS_MAX);
	}
	struct error *err = rundir_create(set->recording, &set->desc->geometry, run_fd, ids,
					  &set->items[set->count]);
	set->count += !err;
	set->has_new |= !err;
	return err;
}

/*
 * Root creates and renames directories in a run directory, and makes them readable. In a run
 * directory that a process has chosen, that is safe only if nobody but the root of the process's
 * user namespace can have put anything of root's there.
 */
static struct error *check_foreign(int run_fd, const struct id_map *ids)
{
	struct stat info;
	if (geteuid() != 0 || (fstat(run_fd, &info) == 0 && info.st_uid == id_map_outside(ids, 0) &&
			       ((info.st_mode & S_ISVTX) || !(info.st_mode & (S_IWGRP | S_IWOTH)))))
		return NULL;
	return error_new("it must belong to root, and be sticky if others can write to it; or give "
			 "weft the same " RUNDIR_VARIABLE);
}

struct error *rundir_set_add_process(struct rundir_set *set, const struct process *process)
{
	if (geteuid() != 0 && process->uid != geteuid())
		return NULL;
	scoped_fd int run_fd = process_open_rundir(process);
	size_t index = 0;
	while (run_fd >= 0 && index < set->count && !rundir_is_at(set->items[index], run_fd))
		index++;
	if (index == set->count) {
		struct id_map ids;
		id_map_read(&ids, process->pid);
		struct error *err = check_foreign(run_fd, &ids);
		if (!err)
			err = rundir_set_add(set, take_fd(&run_fd), &ids);
		if (err) {
			recording_report_gap(set->recording, &set->has_warned,
					     error_context(err,
							   "cannot reach the run directory of "
							   "process "
							   "%u",
							   process->pid));
			return NULL;
		}
	}
	if (index)
		rundir_add_process(set->items[index], process->pid);
	// A cgroup's users are many, and most have no instrumented program.
	return !set->is_published && set->recording->config.scope == SCOPE_PIDS ?
		       rundir_prepare_user(set->items[index], process->uid) :
		       NULL;
}

void rundir_set_publish(struct rundir_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		rundir_publish(set->items[i], set->desc);
	set->is_published = true;
	set->has_new = false;
}

/* An orphan that the process tracker has not met may still write to a run directory. */
static bool may_have_writers(struct rundir *rundir)
{
	rundir_scan(rundir);
	for (struct buffer_iterator each = { &rundir, .rundir_count = 1 };
	     buffer_iterator_next(&each);)
		if (buffer_reader_may_be_mapped(each.reader))
			return true;
	return false;
}

/* Buffers that hold counts, or events for a snapshot, must stay even if their container is gone. */
static void drop_unused(struct rundir_set *set)
{
	if (set->recording->is_stopped || !recording_drains(set->recording))
		return;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = set->count; i-- > 1;) {
		struct rundir *rundir = set->items[i];
		if (rundir_time_unused(rundir, now) < UNUSED_TIMEOUT || may_have_writers(rundir))
			continue;
		rundir_close(rundir);
		rundir_finish(rundir, false);
		rundir_destroy(rundir);
		set->items[i] = set->items[--set->count];
	}
}

void rundir_set_update(struct rundir_set *set, bool has_changed)
{
	drop_unused(set);
	if (set->is_published && (has_changed || set->has_new))
		rundir_set_publish(set);
	if (process_tracker_list(set->recording->tracker)->has_overflowed)
		recording_report_gap(set->recording, &set->has_warned,
				     error_new("more than %d processes in scope are orphans or the "
					       "first processes of containers; the others may not "
					       "be "
					       "traced",
					       PUBLISHED_PROCESSES_MAX));
}
