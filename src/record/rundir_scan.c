/* Finds the run folders of the processes in a session's scope, and keeps them all posted. */
#include "record/recorder_state.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/shm/rundir_files.h"
#include "target/process_tracker.h"

/* How long a new process can go unnoticed. */
#define CENSUS_PERIOD (100 * NS_PER_MS)
#define VENUE_PATIENCE (2 * NS_PER_S)

static void warn_unreached(struct session *session, struct error *warning)
{
	session->recording.has_gaps = true;
	if (session->told_of_unreached)
		error_destroy(warning);
	else
		session->recording.warn(warning);
	session->told_of_unreached = true;
}

struct error *session_add_venue(struct session *session, int run_fd, const struct id_map *ids)
{
	if (session->venue_count == VENUES_MAX) {
		close(run_fd);
		return error_new("a session reaches at most %d run folders", VENUES_MAX);
	}
	struct error *err = venue_create(&session->recording, run_fd, ids,
					 &session->venues[session->venue_count]);
	session->venue_count += !err;
	session->has_new_venue |= !err;
	return err;
}

/*
 * Root makes, renames and opens up folders in a run folder. In one that a process chose, that is
 * safe only if nobody but the root of its namespace can have put anything of root's there.
 */
static struct error *check_foreign(int run_fd, const struct id_map *ids)
{
	struct stat info;
	if (geteuid() != 0 || (fstat(run_fd, &info) == 0 && info.st_uid == id_map_outside(ids, 0) &&
			       ((info.st_mode & S_ISVTX) || !(info.st_mode & (S_IWGRP | S_IWOTH)))))
		return NULL;
	return error_new("it is not a sticky folder of root's; give weft the "
			 "same " RUNDIR_VARIABLE);
}

/* Reaches the run folder of a process in scope, which may be in a container. */
static void visit_member(void *argument, const struct process *process)
{
	struct session *session = argument;
	if (!session->traces_applications || (geteuid() != 0 && process->uid != geteuid()))
		return;
	scoped_fd int run_fd = process_open_rundir(process);
	size_t index = 0;
	while (run_fd >= 0 && index < session->venue_count &&
	       !venue_is_at(session->venues[index], run_fd))
		index++;
	if (index == session->venue_count) {
		struct id_map ids;
		id_map_read(&ids, process->pid);
		struct error *err = check_foreign(run_fd, &ids);
		if (!err)
			err = session_add_venue(session, take_fd(&run_fd), &ids);
		if (err) {
			warn_unreached(session, error_context(err,
							      "cannot reach the run folder of "
							      "process %u",
							      process->pid));
			return;
		}
	}
	if (index)
		venue_add_process(session->venues[index], process->pid);
	// A cgroup's users are many, and most have no instrumented program.
	if (!session->is_posted && session->recording.config.scope == SCOPE_PIDS &&
	    !session->start_error)
		session->start_error = venue_prepare_user(session->venues[index], process->uid);
}

void session_admit_writer(void *argument, uid_t uid, uint32_t pid, uint32_t pid_ns)
{
	census_admit(((struct session *)argument)->census, uid, pid, pid_ns);
}

void session_post(struct session *session)
{
	for (size_t i = 0; i < session->venue_count; i++)
		venue_post(session->venues[i]);
	session->is_posted = true;
	session->has_new_venue = false;
}

/* Those of containers that have ended, unless their buffers hold what the session is for. */
static void leave_unused_venues(struct session *session, uint64_t now)
{
	if (session->is_stopped || !recording_drains(&session->recording))
		return;
	for (size_t i = session->venue_count; i-- > 1;) {
		struct venue *venue = session->venues[i];
		if (venue_time_unused(venue, session->census, now) < VENUE_PATIENCE)
			continue;
		// An orphan that no census has met may still write there.
		bool is_used = false;
		venue_scan(venue);
		venue_visit_inlets(venue, inlet_note_use, &is_used);
		if (is_used)
			continue;
		venue_close(venue);
		venue_finish(venue, false);
		venue_destroy(venue);
		session->venues[i] = session->venues[--session->venue_count];
	}
}

void session_take_census(struct session *session)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	bool changed =
		census_poll(session->census, &session->recording.posting, visit_member, session);
	leave_unused_venues(session, start);
	if (session->is_posted && (changed || session->has_new_venue))
		session_post(session);
	if (session->traces_applications && census_overflowed(session->census))
		warn_unreached(session, error_new("more than %d processes in scope are orphans or "
						  "lead containers; the others may not be traced",
						  POSTED_PROCESSES_MAX));
	// However many processes there are, it takes a small share of our time.
	uint64_t end = clock_ns(CLOCK_MONOTONIC);
	session->next_census = end + MAX(CENSUS_PERIOD, 20 * (end - start));
}
