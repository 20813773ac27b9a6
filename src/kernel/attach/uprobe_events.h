/*
 * Uprobes that a thread passes on to the threads and processes that it starts.
 *
 * The kernel places a perf event's uprobes only in the address space of the event's thread, and
 * copies an event that has `inherit` to each new task before that task runs. The event must come
 * from a definition in tracefs. An event of the "uprobe" PMU would make fork() fail, because the
 * kernel would read its path again from the memory of the forking process.
 *
 * Each event makes fork() slower, and closing a definition's last event waits for grace periods. So
 * one definition holds many probes. The program is attached to the definition, and runs for all its
 * events. It has only one cookie there, so it looks up the probe's own cookie in a table.
 */
#pragma once

#include "base/units.h"
#include "kernel/attach/uprobe_definitions.h"

/* A zeroed struct is not open, and may be destroyed. */
struct uprobe_events {
	bool is_open;
	/*
	 * When it switches between two related tasks, a kernel before Linux 6.12 may exchange their
	 * inherited events. Each event still places uprobes for its first task, which loses them
	 * when the other task ends. uprobe_events_anchor() prevents that.
	 */
	bool need_anchors;
	struct uprobe_definitions definitions;
	int cookies_fd; /* maps a definition's id and a probe's file offset to the probe's cookie */
	struct fetch probe_offset; /* fetches the file offset of the probe that is being hit */
	struct number_list ids;	   /* the ids of the definitions that have a program */
	/*
	 * The events that uprobe_events_give() has opened. Closing one would also remove all its
	 * copies, so they stay open after their threads have ended.
	 */
	struct number_list fds;
	/* A task has all the events if it has one whose perf_event_attr has this `config1`. */
	uint64_t tag;
	/* The fetches by which uprobe_events_emit_test() walks a task's list of perf events. */
	struct fetch list_head, previous_entry, entry_tag;
};

/*
 * Prepares for up to `probe_count` attach points. If tracefs cannot be written, or the kernel is
 * not as weft expects, this leaves `is_open` false.
 */
void uprobe_events_open(struct uprobe_events *events, const struct running_kernel *kernel,
			const struct program_config *config, size_t probe_count);
/* Removes the uprobes from all threads, and the definitions whose links have been closed. */
void uprobe_events_destroy(struct uprobe_events *events);

/*
 * Defines attach points as uprobe_definitions_add() does, and attaches a program to them. They are
 * placed only in the process `pid`, and the link outlasts that process. Returns the link's
 * descriptor, or -1 with errno set.
 */
int uprobe_events_link(struct uprobe_events *events, int program_fd,
		       const struct attach_point *attach_points, size_t count, uint32_t pid);

/* Gives all the uprobes to a thread and to its future descendants. Returns 0 or an errno. */
int uprobe_events_give(struct uprobe_events *events, uint32_t tid);
/*
 * Gives a thread events that last until the caller closes them, whichever task has them by then.
 * Its children do not inherit these events, so the kernel never takes a child's set for an equal of
 * the thread's. Appends the descriptors to `fds`, and returns 0 or an errno.
 */
int uprobe_events_anchor(const struct uprobe_events *events, uint32_t tid, struct number_list *fds);

/* Puts in R0 the cookie of the attach point that is being hit. It needs the register TASK. */
void uprobe_events_emit_cookie(const struct uprobe_events *events, struct generator *gen);
/*
 * Jumps to `has_events` if the task in the register TASK was given the uprobes or has inherited
 * them. Overwrites FRAME_SPILL.
 */
void uprobe_events_emit_test(const struct uprobe_events *events, struct generator *gen,
			     label has_events);
