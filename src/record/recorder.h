/* A session: rules posted for applications and compiled for the kernel, and their buffers drained
 * into a trace. */
#pragma once

#include "kernel/attach/scope.h"
#include "record/common/recording.h"
#include "rule/count_sample.h"

struct recorder;

/*
 * Tracing has begun when this returns. command_uid is the user whose buffers are sure to be needed.
 * The options are borrowed. The caller must have blocked the signals that it handles, since this
 * starts threads.
 */
struct error *recorder_create(const struct recorder_options *options, uid_t command_uid,
			      warning_handler *warn, struct recorder **ret);
void recorder_destroy(struct recorder *recorder);

/*
 * In a COMMAND scope, takes the child that is about to exec. The gate, if it has a word, is for the
 * child to open.
 */
struct error *recorder_admit_command(struct recorder *recorder, pid_t command,
				     struct scope_gate *ret);

uint64_t recorder_id(const struct recorder *recorder);
struct output *recorder_output(const struct recorder *recorder);
/* Whether events may have gone unrecorded and uncounted. A warning has said why. */
bool recorder_has_gaps(const struct recorder *recorder);

/* Call recorder_work() when this is readable, and by the CLOCK_MONOTONIC time that it last gave. */
int recorder_fd(const struct recorder *recorder);
uint64_t recorder_work(struct recorder *recorder);
/* Whether all the processes of a -p scope have ended. */
bool recorder_scope_has_ended(const struct recorder *recorder);

/* Of one that notifies: up to this time, its reader has had all that happened before any event that
 * it has. */
uint64_t recorder_watermark(const struct recorder *recorder);
void recorder_read_counts(struct recorder *recorder, struct count_visitor *visitor);

/* For one that is to take over. old may be NULL. */
void recorder_name_predecessor(struct recorder_options *options, const struct recorder *old);
/* While it is paused, no event is selected. */
void recorder_pause(struct recorder *recorder, bool pauses);
/* The same for one that has its output to itself, whose trace then tells of the pause. */
void recorder_pause_recording(struct recorder *recorder, bool pauses);
/* Unpauses a new one and pauses the one that it replaces. An event goes to either, and not both. */
void recorder_take_over(struct recorder *recorder, struct recorder *old);
/* Pauses it for good, and frees its slot of the board. What its rings have or yet get can be read.
 */
void recorder_retire(struct recorder *recorder);
/* Ends a chunk and begins the next, or takes a snapshot. Gives the path of what is complete, for
 * the caller to free. */
char *recorder_rotate_or_snapshot(struct recorder *recorder);

/* For whoever shares an output among sessions, and so cuts it. All that has happened so far goes
 * there. */
void recorder_flush(struct recorder *recorder);
/* The output has begun a new chunk, or else what the rings keep is not wanted. */
void recorder_forget(struct recorder *recorder);
/* For a snapshot: at most so much of each ring. Then open a part, and have the copies written. */
void recorder_copy_rings(struct recorder *recorder, uint64_t size);
void recorder_write_copies(struct recorder *recorder);
struct error *recorder_dump_state(struct recorder *recorder);
struct ring_usage recorder_measure(struct recorder *recorder);

/* Whether it could go on with the rules of these options. They are then borrowed in place of the
 * first. */
bool recorder_can_change_rules(const struct recorder *recorder,
			       const struct recorder_options *options);
struct error *recorder_check_rules(const struct rules *rules);
void recorder_change_rules(struct recorder *recorder, const struct recorder_options *options);

/* Ends tracing. Counts can still be read. */
void recorder_stop(struct recorder *recorder);
/* After that, completes the trace, or takes the last snapshot. If no process in scope is left,
 * there is less to wait for. */
struct error *recorder_finish(struct recorder *recorder, bool processes_remain);

/* Instead of both, if there was never anything to trace: leaves nothing behind. */
void recorder_abandon(struct recorder *recorder, bool processes_remain);

/* How many of the kernel's hooks will each hold up recorder_destroy() for some milliseconds. */
size_t recorder_count_slow_hooks(const struct recorder *recorder);
