/*
 * The control page and the status page: two shared files that each user has in the run directory.
 * The user's recorders publish their descriptions (rules, scope and buffer sizes) on the control
 * page. Applications answer on the status page.
 *
 *  - Applications only read the control page. They compare `generation` at every event, and read
 *    the descriptions again when it has changed.
 *  - Root's control page is readable by all. After publishing, root raises the generation of every
 *    user's control page.
 *  - A slot has two descriptions, and `sequence` picks the current one. A recorder writes the other
 *    and then raises `sequence`. If `sequence` changes while an application reads a description,
 *    the application reads again.
 */
#pragma once

#include <linux/futex.h>

#include "runtime/shm/buffer.h"

enum {
	CONTROL_SLOTS = 16, /* the most recorders that one control page holds */
	RECORDER_DESC_SIZE = 32768,
	PUBLISHED_PROCESSES_MAX = 256,
	PUBLISHED_CGROUP_MAX = 1024,
	PUBLISHED_RULES_MAX = 20480, /* the most bytes that a description's rules take */
	PUBLISHED_COUNTERS_MAX = 4,
};

/*
 * The control pages that an application follows: its own user's, and root's. Root's applications
 * have only their own.
 */
enum control_page_role { CONTROL_PAGE_OWN, CONTROL_PAGE_ROOT, CONTROL_PAGE_ROLES };

/*
 * Counts the failures that applications cannot report through a recorder's buffer, because they
 * could not join the recorder. The counts only grow.
 */
struct join_errors {
	/* Events that were lost for want of a buffer or of memory. */
	_Atomic uint64_t no_buffer;
	/* Processes that did not know the version of the recorder's description. */
	_Atomic uint64_t unknown_version;
	/*
	 * Processes that could not read the description, or could not tell whether they are in the
	 * recorder's scope.
	 */
	_Atomic uint64_t unknown_scope;
};

/*
 * The progress of a watcher: the thread that enables a process's LTTng tracepoints when the rules
 * change (compat/watcher_thread.h). Until the watcher has done so, those tracepoints stay off, so a
 * recorder waits for the watchers after it publishes new rules.
 */
struct rule_watcher {
	/* The watcher's thread id, as a robust futex that the kernel clears if it dies. */
	_Atomic uint32_t thread;
	/*
	 * The watcher_mark() of the last generation that the watcher has applied. A recorder that
	 * has waited in vain stores 0, so that nobody waits for this watcher again until it applies
	 * another generation.
	 */
	_Atomic uint32_t seen;
};

enum { WATCHERS_MAX = 1920, STATUS_PAGE_SIZE = 16384 };

/*
 * Returns the value that a struct rule_watcher stores in `seen` once its thread has applied this
 * generation of the rules. The value is never 0.
 */
static inline uint32_t watcher_mark(uint64_t generation)
{
	return (uint32_t)generation << 1 | 1;
}

/*
 * What a user's applications write for recorders outside any buffer. It is a separate file from the
 * control page, because a process that could write to any part of root's control page could remap
 * it, and publish rules for all users even after dropping its privileges.
 */
struct status_page {
	struct join_errors slots[CONTROL_PAGE_ROLES][CONTROL_SLOTS];
	_Atomic uint64_t span_blocks; /* how many blocks of span ids threads have taken */
	struct rule_watcher watchers[WATCHERS_MAX];
};

_Static_assert(sizeof(struct status_page) <= STATUS_PAGE_SIZE, "the layout is fixed");

/* One recorder's entry on a control page. */
struct control_slot {
	/*
	 * Marks the slot as taken. The low 32 bits are a robust futex: the id of a thread of the
	 * recorder, which the kernel clears when that thread dies. The high 32 bits tell one boot
	 * from another, for run directories that outlive a reboot.
	 */
	_Atomic uint64_t claim;
	/* The recorder's id while it is published: 0 before that, and once tracing ends. */
	_Atomic uint64_t recorder_id;
	/* A count of publications, whose low bit picks the slot's current description. */
	_Atomic uint32_t sequence;
	/*
	 * The futex by which applications wake the recorder. Its value never changes, so they need
	 * no write access to the control page.
	 */
	uint32_t doorbell;
	/*
	 * The recorder's id, from before the recorder has any buffer until it has none again. If
	 * the recorder dies, this id leads to the buffers that it left behind.
	 */
	_Atomic uint64_t owner_id;
	char spare[32];
};

/* Which processes a recorder traces. */
enum published_scope {
	PUBLISHED_ALL,
	PUBLISHED_TREE, /* the published processes and their descendants */
	/*
	 * The published processes, their descendants, and every process that has the recorder's id
	 * in the environment variable RECORDER_TOKEN_NAME.
	 */
	PUBLISHED_COMMAND,
	/*
	 * The processes in or below the published cgroup. A process in another cgroup namespace
	 * cannot compare the paths, and is tested as for PUBLISHED_TREE.
	 */
	PUBLISHED_CGROUP,
};

/* What writers do when a ring is full, and when they wake the recorder. */
enum delivery_mode {
	DELIVERY_STREAM,    /* a full ring drops new events; ending packets wakes the recorder */
	DELIVERY_OVERWRITE, /* flight-recorder mode: a full ring overwrites its oldest packet */
	/* A full ring drops new events, and any event wakes a recorder that has asked for it. */
	DELIVERY_WAKE_PER_EVENT,
};

/* The clock that stamps records: CLOCK_MONOTONIC, or the processor's cycle counter. */
enum record_clock { RECORD_CLOCK_MONOTONIC, RECORD_CLOCK_CYCLES, RECORD_CLOCKS };

/*
 * The environment variable that names the recorders from whose COMMAND this process descends. Its
 * items are separated by colons. Each is a recorder's id in hex, then "u", then the user id that
 * the COMMAND started with, which it no longer sees if it enters a user namespace.
 */
#define RECORDER_TOKEN_NAME "WEFT_SESSION"

/* A process in a recorder's scope. Its lifetime tells it from others that reuse its id. */
struct published_process {
	uint32_t pid;	 /* the process's id in its own PID namespace */
	uint32_t pid_ns; /* the inode of that namespace */
	uint64_t start;	 /* when it started, in ticks since boot, outside any time namespace */
	uint64_t end;	 /* the tick by which it was gone and its id free, or 0 while it lives */
};

/*
 * The head of one rule in a recorder description. After it come the filter's syntax nodes, the
 * filter's text, the name patterns and the exclusion patterns, and then padding to a multiple of 8.
 */
struct published_rule {
	uint16_t names_length;
	uint16_t exclusions_length;
	uint8_t level_min;
	uint8_t level_max;
	uint16_t node_count;
	uint16_t filter_length;
	/*
	 * This is 0 for an ordinary rule. Otherwise the entry is no rule but a formula: an
	 * expression of --by, --sum or --hist (event/count_cell.h). This is then the formula's
	 * index plus 1.
	 */
	uint16_t formula;
	uint16_t spare[2];
	uint16_t stack_kinds;
	uint16_t stack_by_frame_pointers;
	uint32_t stack_copy_size;
};

/* A perf counter to record with each event. The members are those of struct perf_event_attr. */
struct published_counter {
	uint64_t type;
	uint64_t config;
};

/*
 * A recorder description: all that an application needs to decide whether the recorder wants an
 * event, and to create and write the recorder's buffer.
 */
struct recorder_desc {
	uint32_t version;
	uint32_t scope; /* which processes are traced, as an enum published_scope */
	uint64_t recorder_id;
	/*
	 * How long a writer may wait for room in a full ring. A process waits only if it belongs to
	 * a COMMAND, or has set LTTNG_UST_ALLOW_BLOCKING.
	 */
	uint64_t block_ns;
	uint32_t clock; /* the clock of the timestamps, as an enum record_clock */
	uint32_t process_count;
	uint32_t rules_size; /* the bytes in use in `rules`; 0 while the recorder is paused */
	/* The inode of the cgroup namespace in which `cgroup` is a valid path. */
	uint32_t cgroup_ns;
	uint64_t contexts; /* the set of contexts that records carry besides their thread's ids */
	uint64_t named_contexts; /* the set of contexts that filters name */
	uint32_t counter_count;
	uint32_t delivery; /* what a full ring does, as an enum delivery_mode */
	struct published_counter counters[PUBLISHED_COUNTERS_MAX];
	struct buffer_geometry geometry;
	struct published_process processes[PUBLISHED_PROCESSES_MAX];
	/* The scope's cgroup, as /proc/PID/cgroup shows it: "0::/system.slice". */
	char cgroup[PUBLISHED_CGROUP_MAX];
	/* The rules, each of which begins with a struct published_rule. */
	char rules[PUBLISHED_RULES_MAX];
	/*
	 * The id of the recorder that this one takes over from, or 0. While both are published,
	 * each event goes to only one of them.
	 */
	uint64_t replaces;
	/* The id of the first in a chain of recorders that have replaced each other. */
	uint64_t lineage;
	uint32_t rules_revision; /* rises when `rules` changes */
	uint32_t probes_are_on;	 /* patched probes are to record; 0 while the recorder is paused */
	char more_spare[840];
};

struct control_page {
	union {
		struct {
			/* A counter that rises whenever applications must read the slots again. */
			_Atomic uint64_t generation;
			/* The layout's version, or 0 until a recorder has used the page. */
			_Atomic uint32_t version;
			_Alignas(128) struct control_slot slots[CONTROL_SLOTS];
		};
		char header_section[SECTION_ALIGN];
	};
	/*
	 * Two descriptions for each slot. They are holes in the file until a recorder allocates
	 * them.
	 */
	struct recorder_desc descs[CONTROL_SLOTS][2];
};

_Static_assert(sizeof(struct recorder_desc) == RECORDER_DESC_SIZE, "the layout is fixed");
_Static_assert(sizeof(struct control_page) == 17 * (size_t)SECTION_ALIGN, "the layout is fixed");

/* Returns whether this code understands the version of a description. */
static inline bool recorder_desc_is_known(const struct recorder_desc *desc)
{
	return desc->version == LAYOUT_VERSION || desc->version == LAYOUT_WITH_SMALL_RINGS;
}

/* Returns the id of the living recorder that has published in `slot`, or 0 if there is none. */
static inline uint64_t control_slot_recorder(const struct control_slot *slot)
{
	// Pairs with the release in rundir_publish(): without it we could read an unfinished
	// description.
	uint64_t recorder_id = load_acquire(&slot->recorder_id);
	return load_relaxed(&slot->claim) & FUTEX_TID_MASK ? recorder_id : 0;
}
