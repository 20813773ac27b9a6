/*
 * A recorder traces by one set of rules. It has a source for applications, for the kernel or for
 * both, and drains their ring buffers into an output. Depending on the rules' mode, it records
 * events, counts them, or notifies a reader in memory of each one.
 *
 * A recorder has no main loop of its own. Its owner's main thread waits on recorder_fd() and calls
 * recorder_work(). Between those calls, drain workers (common/drain_workers.h) empty the rings.
 */
#pragma once

#include "kernel/attach/scope.h"
#include "record/common/ring_cursor.h"
#include "rule/count_sample.h"

struct recorder;

/*
 * Creates a recorder and begins tracing. `command_uid` is the user whose buffers are sure to be
 * needed, and so are created at once. `options` must outlast the recorder. The caller must have
 * blocked the signals that it handles, since this starts threads.
 */
struct error *recorder_create(const struct recorder_options *options, uid_t command_uid,
			      warning_handler *warn, struct recorder **ret);
/* Does nothing if `recorder` is NULL. */
void recorder_destroy(struct recorder *recorder);

/*
 * In a COMMAND scope, prepares to trace the child `command`, which is about to exec. If `ret->word`
 * is not NULL, the child must set `ret->bit` there just before its exec, to enter the kernel's
 * scope.
 */
struct error *recorder_admit_command(struct recorder *recorder, pid_t command,
				     struct scope_bit *ret);

uint64_t recorder_id(const struct recorder *recorder);
struct output *recorder_output(const struct recorder *recorder);
/* Returns whether events may have gone unrecorded and uncounted. A warning has then said why. */
bool recorder_has_gaps(const struct recorder *recorder);

/* Returns a descriptor that becomes readable when recorder_work() should be called. */
int recorder_fd(const struct recorder *recorder);
/*
 * Drains the rings or has the workers do it, and does any periodic work that is due. Returns the
 * CLOCK_MONOTONIC time by which it must be called again, even if recorder_fd() does not become
 * readable.
 */
uint64_t recorder_work(struct recorder *recorder);
/* Returns whether the scope is -p, and all its processes have ended. */
bool recorder_scope_has_ended(const struct recorder *recorder);

/*
 * Returns the watermark of a notifying recorder. Its reader has been given all events up to this
 * time, so those events can be delivered in order.
 */
uint64_t recorder_watermark(const struct recorder *recorder);
/* Passes a counting recorder's totals since its start to `visitor`. */
void recorder_read_counts(struct recorder *recorder, struct count_visitor *visitor);
/* Returns how full the recorder's rings are. */
struct ring_usage recorder_ring_usage(struct recorder *recorder);
/* Adds the kernel's state dump to the trace or, in a flight recorder, to the snapshots to come. */
struct error *recorder_dump_state(struct recorder *recorder);

/* Pauses tracing, so that no event is selected, or resumes it. */
void recorder_pause(struct recorder *recorder, bool pauses);
/*
 * Pauses or resumes a recorder whose output no other recorder shares, and notes the pause in the
 * trace.
 */
void recorder_pause_recording(struct recorder *recorder, bool pauses);

/* Notes in `options` that the recorder created from them will replace `old`, which may be NULL. */
void recorder_options_set_predecessor(struct recorder_options *options, const struct recorder *old);
/*
 * Resumes a `recorder` that was created paused, and pauses `old`, which it replaces. Each event
 * goes to exactly one of the two.
 */
void recorder_take_over(struct recorder *recorder, struct recorder *old);
/*
 * Pauses a recorder for good, and frees its slot in the control page for another. The events that
 * are in its rings, or are still being written there, can be drained as before.
 */
void recorder_retire(struct recorder *recorder);

/* Fails if no recorder could trace by these rules, because they are too large to publish. */
struct error *recorder_check_rules(const struct rules *rules);
/* Returns whether a running recorder can adopt the rules of `options` without being replaced. */
bool recorder_can_change_rules(const struct recorder *recorder,
			       const struct recorder_options *options);
/*
 * Adopts the rules of `options`, which recorder_can_change_rules() has accepted. These options must
 * outlast the recorder, and the previous ones may be freed.
 */
void recorder_change_rules(struct recorder *recorder, const struct recorder_options *options);

/*
 * Takes a snapshot in a flight recorder, and otherwise ends the open chunk and begins the next.
 * Returns the path of the snapshot or the ended chunk, for the caller to free, or NULL if writing
 * it failed.
 */
char *recorder_rotate_or_snapshot(struct recorder *recorder);

/*
 * A session shares one output among its recorders, and so rotates it and takes snapshots itself,
 * with the next four functions.
 */

/* Writes all the events and losses so far to the output. Call this before a rotation. */
void recorder_flush(struct recorder *recorder);
/*
 * Call this after a rotation or a clear. The names of threads and code are then written again as
 * events use them, the state dump is dropped, and a flight recorder's rings are emptied.
 */
void recorder_clear(struct recorder *recorder);
/* Begins a snapshot, by copying at most `size` bytes of the newest events from each ring. */
void recorder_copy_rings(struct recorder *recorder, uint64_t size);
/*
 * Writes what recorder_copy_rings() copied. The caller must have opened a snapshot in the output.
 */
void recorder_write_copies(struct recorder *recorder);

/* Ends tracing. Counts can still be read afterwards. */
void recorder_stop(struct recorder *recorder);
/*
 * After recorder_stop(), completes the trace or takes the last snapshot. If `processes_remain` is
 * false, no process in scope is left, so the recorder need not wait for writers.
 */
struct error *recorder_finish(struct recorder *recorder, bool processes_remain);
/*
 * Stops the recorder and deletes its output. Use it instead of recorder_stop() and
 * recorder_finish() if there was never anything to trace.
 */
void recorder_abandon(struct recorder *recorder, bool processes_remain);

/*
 * Returns how many of the recorder's attachments to the kernel are slow to detach. Each delays
 * recorder_destroy() by some milliseconds.
 */
size_t recorder_count_slow_hooks(const struct recorder *recorder);
/* Returns how often the kernel's probes in files have trapped in the traced processes. */
uint64_t recorder_count_probe_traps(const struct recorder *recorder);

struct source_ops;
/* Returns the recorder's source of this kind, or NULL. */
struct source *recorder_find_source(const struct recorder *recorder, const struct source_ops *ops);
