/*
 * A source is one origin of events for a recorder: instrumented applications, or the kernel's eBPF
 * programs. It switches its writers on and off, owns the rings that they write to, and converts the
 * rings' records to CTF. The recorder only calls the operations below, for each source in turn.
 *
 * To add a source, implement struct source_ops, and struct ring_ops for its rings, and add a row to
 * `source_table` in recorder.c.
 *
 * An operation is called at most a few times in each drain, and never for an event. Work on a
 * single ring, such as moving or copying its records, goes through struct ring_ops instead.
 */
#pragma once

#include "kernel/attach/scope.h"
#include "record/common/drain.h"
#include "rule/count_sample.h"

/* The first member of each source's own struct. */
struct source {
	const struct source_ops *ops;
	struct recording *recording;
	/* Links in the recorder's list of sources, which the recorder sets. */
	struct source *next, *previous;
};

/* These loop over a recording's sources, each as a `struct source *` called `name`. */
#define for_each_source(name, recording) \
	for (struct source * (name) = (recording)->first_source; (name); (name) = (name)->next)
#define for_each_source_in_reverse(name, recording) \
	for (struct source * (name) = (recording)->last_source; (name); (name) = (name)->previous)

/* These call an operation of each source that has it, with any further arguments. */
#define call_sources(recording, ...) call_sources_by(for_each_source, recording, __VA_ARGS__)
#define call_sources_in_reverse(recording, ...) \
	call_sources_by(for_each_source_in_reverse, recording, __VA_ARGS__)
#define call_sources_by(loop, recording, operation, ...)                     \
	do {                                                                 \
		loop(each_, recording)                                       \
		{                                                            \
			if (each_->ops->operation)                           \
				each_->ops->operation(each_, ##__VA_ARGS__); \
		}                                                            \
	} while (0)

/*
 * An operation that is marked as optional may be NULL. A source whose writers use another source's
 * rings also leaves out `pause`, `count_losses`, `finish`, and the operations for reading rings,
 * rotation and snapshots.
 */
struct source_ops {
	/* True if the source writes a trace for each user, and false if it writes the kernel's. */
	bool is_per_user;
	/* Returns whether a recorder with these options needs the source. */
	bool (*is_wanted)(const struct recorder_options *options);
	/* Optional. Fails if the source could not work with these rules. */
	struct error *(*check_rules)(const struct rules *rules);

	/* Setting up. */

	/*
	 * Creates the source, whose writers stay off, and sets its `ops` and `recording`.
	 * `command_uid` is the user whose buffers are sure to be needed. It sets `*ret` even if it
	 * fails, and the recorder then destroys that source.
	 */
	struct error *(*create)(struct recording *recording, const struct recorder_options *options,
				uid_t command_uid, struct source **ret);
	void (*destroy)(struct source *source);
	/* Begins tracing. In a COMMAND scope, a source may put that off until `admit_command`. */
	struct error *(*start)(struct source *source);
	/*
	 * Prepares to trace the child `command`, which is about to exec. The source may fill in
	 * `gate` with a bit in shared memory, which the child then sets just before its exec, to
	 * enter the kernel's scope.
	 */
	struct error *(*admit_command)(struct source *source, pid_t command,
				       struct scope_bit *gate);

	/* Changing what is traced. */

	/* Switches the writers off if `pauses` is true, and otherwise on. */
	void (*pause)(struct source *source, bool pauses);
	/*
	 * Optional. Is called instead of `pause` to switch the writers on, if the source replaces
	 * `old`, which is of the same kind. Each event must go to exactly one of the two.
	 */
	void (*take_over)(struct source *source, struct source *old);
	/*
	 * Optional. Is called once the source is paused for good. It frees what other recorders
	 * could need, such as its slot of the control page.
	 */
	void (*retire)(struct source *source);
	/*
	 * Optional. Returns whether `change_rules` could adopt `rules`. If this operation is NULL,
	 * new rules always need a new recorder, and `change_rules` may be NULL too.
	 */
	bool (*can_change_rules)(const struct source *source, const struct rules *rules);
	/*
	 * Adopts `recording->rules`. The writers see the new rules once the `pause` operation has
	 * next been called, whether to switch them on or off.
	 */
	void (*change_rules)(struct source *source);

	/* Reading rings. */

	/* Appends all the source's rings to `rings`. */
	void (*collect_rings)(const struct source *source, struct ring_list *rings);
	/*
	 * Begins a drain: loads each ring's `head`, and passes the ring to drain_add_ring(). It may
	 * be called again for the same drain. A flight recorder's rings are not listed.
	 */
	void (*list_rings)(struct source *source, struct drain *drain);
	/*
	 * Writes the listed rings' records to the trace with drain_ring(), and then the names of
	 * threads and code that they refer to.
	 */
	void (*drain)(struct source *source, struct drain *drain);

	/*
	 * Work that can be slow, since it uses /proc, the file system or the bpf() system call. The
	 * rings may be lent to the drain workers meanwhile.
	 */

	/*
	 * Optional. Reads what the source delivers outside its rings, such as the names of new
	 * threads. Is called whenever the main thread wakes, even if no drain follows.
	 */
	void (*read_wakes)(struct source *source);
	/* Is called after a thorough drain, to count the lost events that no ring reports. */
	void (*count_losses)(struct source *source);
	/* Optional. Looks for rings that writers have created. */
	void (*find_rings)(struct source *source);
	/*
	 * Optional. Does periodic work, and returns the CLOCK_MONOTONIC time at which more is due.
	 * `has_scanned` says that `find_rings` has just been called.
	 */
	uint64_t (*poll)(struct source *source, uint64_t now, bool has_scanned);
	/*
	 * Optional. Is called for each new process in a -p or --cgroup scope, and again at a few
	 * later polls. It may fail only before `start`.
	 */
	struct error *(*add_process)(struct source *source, const struct process *process);
	/*
	 * Optional. Is called after each poll of the process tracker. `has_changed` says that
	 * applications must decide again whether they are in scope.
	 */
	void (*update_scope)(struct source *source, bool has_changed);
	/* Optional. Adds the state of processes to the trace, or to the snapshots to come. */
	struct error *(*dump_state)(struct source *source);

	/* Rotation and snapshots. */

	/*
	 * Is called before a session rotates, and after a thorough drain. It writes what that drain
	 * has left unwritten, such as new losses.
	 */
	void (*flush)(struct source *source);
	/* Writes each ring's `copy` to the open snapshot, with ring_cursor_write_copy(). */
	void (*write_copies)(struct source *source);

	/* Reading counters. */

	/* Passes the totals of a counting recorder to `visitor`. */
	void (*read_counts)(struct source *source, struct count_visitor *visitor);
	/*
	 * Optional. Returns how many of the source's attachments to the kernel are slow to detach.
	 * Each delays `destroy` by some milliseconds.
	 */
	size_t (*count_slow_hooks)(const struct source *source);
	/* Optional. Returns how often the source's probes in files have trapped. */
	uint64_t (*count_probe_traps)(const struct source *source);

	/* Ending the recording. The operations are called in this order. */

	/* Switches the writers off for good. It may be called more than once. */
	void (*stop)(struct source *source);
	/*
	 * Optional. Waits for events that were being written. It is skipped if no traced process is
	 * left.
	 */
	void (*await_writers)(struct source *source);
	/* Writes the remaining records and losses. */
	void (*finish)(struct source *source);
	/* Optional. Warns of events that may be missing, once every source has finished. */
	void (*report_gaps)(struct source *source);
	/* Optional. Is called instead of `finish` if the trace is to be discarded. */
	void (*abandon)(struct source *source);
};
