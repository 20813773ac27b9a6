/* What recorder.c, rundir_scan.c, recorder_changes.c and recorder_snapshot.c share. */
#pragma once

#include "record/kernel/ring_reader.h"
#include "record/recorder.h"
#include "record/state_sweep.h"
#include "record/user/buffer_reader.h"
#include "record/user/rundir.h"

enum { VENUES_MAX = 128 };

struct session {
	struct recording recording;
	struct census *census;
	struct kernel_inlet *kernel;
	bool traces_applications;
	int poll_fd;
	int will_fd;
	bool is_paused;
	struct venue *venues[VENUES_MAX];
	size_t venue_count;
	struct error *start_error;
	bool is_posted;
	bool is_retired;
	bool is_stopped;
	bool has_new_venue;
	bool told_of_failure;
	bool told_of_unreached;
	bool told_of_crowd;

	bool scan_wanted;
	uint64_t next_scan;
	uint64_t next_drain;
	uint64_t next_kernel_drain;
	uint64_t next_census;
	uint64_t first_name_poll, next_name_poll;
	struct state_sweep sweep;
	uint32_t rules_size; /* of the posting, which has none while it is paused */
	uint64_t settled;
	uint64_t wakes_since;
	unsigned wakes;
	uint64_t last_wake;
};

void session_drain(struct session *session, bool scan, bool thorough);
void session_tell_of_trouble(struct session *session);
void session_visit_inlets(struct session *session,
			  void (*visit)(struct inlet *inlet, void *argument), void *argument);
/* Leaves its part open. */
void session_take_snapshot(struct session *session);

/* Takes the descriptor of a run folder. */
struct error *session_add_venue(struct session *session, int run_fd, const struct id_map *ids);
void session_post(struct session *session);
void session_take_census(struct session *session);
/* The recording's on_writer. */
void session_admit_writer(void *argument, uid_t uid, uint32_t pid, uint32_t pid_ns);
