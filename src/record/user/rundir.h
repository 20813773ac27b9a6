/*
 * A run directory in which a session is posted. A user's recorder deals with that user's directory
 * alone, and root's with everyone's. A session has a venue for each container that it reaches.
 */
#pragma once

#include "record/common/drain.h"
#include "target/id_map.h"

struct rundir;

/* Takes the descriptor of a run directory, and claims a slot there. Nothing is posted yet. */
struct error *rundir_create(struct recording *recording, int run_fd, const struct id_map *ids,
			    struct rundir **ret);
void rundir_destroy(struct rundir *rundir);
bool rundir_is_at(const struct rundir *rundir, int run_fd);

/* Notes a process in scope that uses it. */
void rundir_add_process(struct rundir *rundir, uint32_t pid);
struct process_tracker;
/* For how long none of those has been in scope, to within the time between these calls. */
uint64_t rundir_time_unused(struct rundir *rundir, const struct process_tracker *tracker,
			    uint64_t now);

/* Creates a user's buffers ahead of need. The id is the recorder's. */
struct error *rundir_prepare_user(struct rundir *rundir, uid_t uid);
/* Publishes the recording's posting, or a change to it. */
void rundir_publish(struct rundir *rundir);
/* Looks for new buffers, and for new users in as much of the run directory as is quick to read. */
void rundir_scan(struct rundir *rundir);
/* Calls buffer_reader_drain() for each of its inlets. */
void rundir_drain(struct rundir *rundir, struct drain *drain);

void rundir_remove_buffers(const struct rundir *rundir, uint64_t recorder_id);

struct buffer_reader;
void rundir_visit_buffer_readers(struct rundir *rundir,
				 void (*visit)(struct buffer_reader *reader, void *argument),
				 void *argument);

/* Withdraws the posting for good, and frees its slot. The buffers stay open. */
void rundir_leave_slot(struct rundir *rundir);

/* The end, in this order: see buffer_reader.h. */
void rundir_close(struct rundir *rundir);
void rundir_finish(struct rundir *rundir, bool cpus_visited);
