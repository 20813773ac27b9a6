/* A session: rules posted for applications and compiled for the kernel, and their buffers drained
 * into a trace. */
#pragma once

#include "kernel/scope.h"
#include "session/options.h"
#include "session/output.h"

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

/* Ends tracing. If no process in scope is left, there is less to wait for. */
void session_stop(struct session *session, bool processes_remain);
/* After that, completes the trace. */
struct error *session_finish(struct session *session);

/* How many of the kernel's hooks will each hold up session_destroy() for some milliseconds. */
size_t session_count_slow_hooks(const struct session *session);
