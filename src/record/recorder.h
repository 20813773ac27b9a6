/* A session: rules posted for applications and compiled for the kernel, and their buffers drained
 * into a trace. */
#pragma once

#include "kernel/attach/scope.h"
#include "record/common/recording.h"
#include "rule/count_sample.h"

struct session;

/*
 * Tracing has begun when this returns. command_uid is the user whose buffers are sure to be needed.
 * The options are borrowed. The caller must have blocked the signals that it handles, since this
 * starts threads.
 */
struct error *session_create(const struct session_options *options, uid_t command_uid,
			     warning_handler *warn, struct session **ret);
void session_destroy(struct session *session);

/*
 * In a COMMAND scope, takes the child that is about to exec. The gate, if it has a word, is for the
 * child to open.
 */
struct error *session_admit(struct session *session, pid_t command, struct gate *ret);

uint64_t session_id(const struct session *session);
struct output *session_output(const struct session *session);
/* Whether events may have gone unrecorded and uncounted. A warning has said why. */
bool session_has_gaps(const struct session *session);

/* Call session_work() when this is readable, and by the CLOCK_MONOTONIC time that it last gave. */
int session_fd(const struct session *session);
uint64_t session_work(struct session *session);
/* Whether all the processes of a -p scope have ended. */
bool session_is_over(const struct session *session);

/* Of one that notifies: up to this time, its reader has had all that happened before any event that
 * it has. */
uint64_t session_settled(const struct session *session);
void session_read_counts(struct session *session, struct count_visitor *visitor);

/* For one that is to take over. old may be NULL. */
void session_name_predecessor(struct session_options *options, const struct session *old);
/* While it is paused, no event is selected. */
void session_pause(struct session *session, bool pauses);
/* The same for one that has its output to itself, whose trace then tells of the pause. */
void session_pause_recording(struct session *session, bool pauses);
/* Unpauses a new one and pauses the one that it replaces. An event goes to either, and not both. */
void session_take_over(struct session *session, struct session *old);
/* Pauses it for good, and frees its slot of the board. What its rings have or yet get can be read.
 */
void session_retire(struct session *session);
/* Ends a chunk and begins the next, or takes a snapshot. Gives the path of what is complete, for
 * the caller to free. */
char *session_cut(struct session *session);

/* For whoever shares an output among sessions, and so cuts it. All that has happened so far goes
 * there. */
void session_flush(struct session *session);
/* The output has begun a new chunk, or else what the rings keep is not wanted. */
void session_forget(struct session *session);
/* For a snapshot: at most so much of each ring. Then open a part, and have the copies written. */
void session_copy_rings(struct session *session, uint64_t size);
void session_write_copies(struct session *session);
struct error *session_dump_state(struct session *session);
struct usage_of_rings session_measure(struct session *session);

/* Whether it could go on with the rules of these options. They are then borrowed in place of the
 * first. */
bool session_suits(const struct session *session, const struct session_options *options);
struct error *session_check_rules(const struct rules *rules);
void session_change_rules(struct session *session, const struct session_options *options);

/* Ends tracing. Counts can still be read. */
void session_stop(struct session *session);
/* After that, completes the trace, or takes the last snapshot. If no process in scope is left,
 * there is less to wait for. */
struct error *session_finish(struct session *session, bool processes_remain);

/* Instead of both, if there was never anything to trace: leaves nothing behind. */
void session_abandon(struct session *session, bool processes_remain);

/* How many of the kernel's hooks will each hold up session_destroy() for some milliseconds. */
size_t session_count_slow_hooks(const struct session *session);
