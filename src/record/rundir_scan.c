/* Finds the run directories of the processes in a session's scope, and keeps them all posted. */
#include "record/recorder_state.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/shm/rundir_files.h"
#include "target/process_tracker.h"

/* How long a new process can go unnoticed. */
#define PROCESS_POLL_PERIOD (100 * NS_PER_MS)
#define RUNDIR_PATIENCE (2 * NS_PER_S)

static void warn_unreached(struct recorder *recorder, struct error *warning)
{
	recorder->recording.has_gaps = true;
	if (recorder->told_of_unreached)
		error_destroy(warning);
	else
		recorder->recording.warn(warning);
	recorder->told_of_unreached = true;
}

struct error *recorder_add_rundir(struct recorder *recorder, int run_fd, const struct id_map *ids)
{
	if (recorder->rundir_count == RUNDIRS_MAX) {
		close(run_fd);
		return error_new("a session reaches at most %d run directories", RUNDIRS_MAX);
	}
	struct error *err = rundir_create(&recorder->recording, run_fd, ids,
					  &recorder->rundirs[recorder->rundir_count]);
	recorder->rundir_count += !err;
	recorder->has_new_rundir |= !err;
	return err;
}

/*
 * Root makes, renames and opens up directories in a run directory. In one that a process chose,
 * that is safe only if nobody but the root of its namespace can have put anything of root's there.
 */
static struct error *check_foreign(int run_fd, const struct id_map *ids)
{
	struct stat info;
	if (geteuid() != 0 || (fstat(run_fd, &info) == 0 && info.st_uid == id_map_outside(ids, 0) &&
			       ((info.st_mode & S_ISVTX) || !(info.st_mode & (S_IWGRP | S_IWOTH)))))
		return NULL;
	return error_new("it is not a sticky directory of root's; give weft the "
			 "same " RUNDIR_VARIABLE);
}

/* Reaches the run directory of a process in scope, which may be in a container. */
static void visit_member(void *argument, const struct process *process)
{
	struct recorder *recorder = argument;
	if (!recorder->traces_applications || (geteuid() != 0 && process->uid != geteuid()))
		return;
	scoped_fd int run_fd = process_open_rundir(process);
	size_t index = 0;
	while (run_fd >= 0 && index < recorder->rundir_count &&
	       !rundir_is_at(recorder->rundirs[index], run_fd))
		index++;
	if (index == recorder->rundir_count) {
		struct id_map ids;
		id_map_read(&ids, process->pid);
		struct error *err = check_foreign(run_fd, &ids);
		if (!err)
			err = recorder_add_rundir(recorder, take_fd(&run_fd), &ids);
		if (err) {
			warn_unreached(recorder, error_context(err,
							       "cannot reach the run directory of "
							       "process %u",
							       process->pid));
			return;
		}
	}
	if (index)
		rundir_add_process(recorder->rundirs[index], process->pid);
	// A cgroup's users are many, and most have no instrumented program.
	if (!recorder->is_published && recorder->recording.config.scope == SCOPE_PIDS &&
	    !recorder->start_error)
		recorder->start_error = rundir_prepare_user(recorder->rundirs[index], process->uid);
}

void recorder_admit_writer(void *argument, uid_t uid, uint32_t pid, uint32_t pid_ns)
{
	process_tracker_admit(((struct recorder *)argument)->tracker, uid, pid, pid_ns);
}

void recorder_publish(struct recorder *recorder)
{
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_publish(recorder->rundirs[i]);
	recorder->is_published = true;
	recorder->has_new_rundir = false;
}

/* Those of containers that have ended, unless their buffers hold what the session is for. */
static void leave_unused_rundirs(struct recorder *recorder, uint64_t now)
{
	if (recorder->is_stopped || !recording_drains(&recorder->recording))
		return;
	for (size_t i = recorder->rundir_count; i-- > 1;) {
		struct rundir *rundir = recorder->rundirs[i];
		if (rundir_time_unused(rundir, recorder->tracker, now) < RUNDIR_PATIENCE)
			continue;
		// An orphan that no census has met may still write there.
		bool is_used = false;
		rundir_scan(rundir);
		rundir_visit_buffer_readers(rundir, buffer_reader_note_use, &is_used);
		if (is_used)
			continue;
		rundir_close(rundir);
		rundir_finish(rundir, false);
		rundir_destroy(rundir);
		recorder->rundirs[i] = recorder->rundirs[--recorder->rundir_count];
	}
}

void recorder_poll_processes(struct recorder *recorder)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	bool changed = process_tracker_poll(recorder->tracker, visit_member, recorder);
	const struct published_list *list = process_tracker_list(recorder->tracker);
	const char *cgroup = process_tracker_cgroup(recorder->tracker)->line;
	struct recorder_desc *desc = &recorder->recording.desc;
	memcpy(desc->processes, list->processes, list->count * sizeof(*list->processes));
	desc->process_count = list->count;
	desc->cgroup_ns = list->cgroup_ns;
	if (cgroup)
		memcpy(desc->cgroup, cgroup, strlen(cgroup) + 1);
	leave_unused_rundirs(recorder, start);
	if (recorder->is_published && (changed || recorder->has_new_rundir))
		recorder_publish(recorder);
	if (recorder->traces_applications && list->has_overflowed)
		warn_unreached(recorder, error_new("more than %d processes in scope are orphans or "
						   "lead containers; the others may not be traced",
						   PUBLISHED_PROCESSES_MAX));
	// However many processes there are, it takes a small share of our time.
	uint64_t end = clock_ns(CLOCK_MONOTONIC);
	recorder->next_process_poll = end + MAX(PROCESS_POLL_PERIOD, 20 * (end - start));
}
