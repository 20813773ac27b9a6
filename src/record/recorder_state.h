/* What recorder.c, rundir_scan.c, recorder_changes.c and recorder_snapshot.c share. */
#pragma once

#include "record/kernel/ring_reader.h"
#include "record/recorder.h"
#include "record/user/buffer_reader.h"
#include "record/user/rundir.h"

enum { RUNDIRS_MAX = 128 };

struct recorder {
	struct recording recording;
	struct process_tracker *tracker;
	struct kernel_reader *kernel;
	bool traces_applications;
	int poll_fd;
	int manifest_fd;
	bool is_paused;
	struct rundir *rundirs[RUNDIRS_MAX];
	size_t rundir_count;
	struct error *start_error;
	bool is_published;
	bool is_retired;
	bool is_stopped;
	bool has_new_rundir;
	bool told_of_failure;
	bool told_of_unreached;
	bool told_of_crowd;

	bool scan_wanted;
	uint64_t next_scan;
	uint64_t next_drain;
	uint64_t next_kernel_drain;
	uint64_t next_process_poll;
	uint64_t first_name_poll, next_name_poll;

	uint32_t rules_size; /* of the posting, which has none while it is paused */
	uint64_t settled;
	uint64_t wakes_since;
	unsigned wakes;
	uint64_t last_wake;
};

void recorder_drain(struct recorder *recorder, bool scan, bool thorough);
void recorder_tell_of_trouble(struct recorder *recorder);
void recorder_visit_buffer_readers(struct recorder *recorder,
				   void (*visit)(struct buffer_reader *reader, void *argument),
				   void *argument);
/* Leaves its part open. */
void recorder_take_snapshot(struct recorder *recorder);

/* Takes the descriptor of a run directory. */
struct error *recorder_add_rundir(struct recorder *recorder, int run_fd, const struct id_map *ids);
void recorder_publish(struct recorder *recorder);
void recorder_poll_processes(struct recorder *recorder);
/* The recording's on_writer. */
void recorder_admit_writer(void *argument, uid_t uid, uint32_t pid, uint32_t pid_ns);
