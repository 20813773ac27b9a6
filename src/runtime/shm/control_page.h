/*
 * A user's board: where that user's recorders post their rules.
 *
 *  - Applications only read it. They compare generation at every event, and read the postings
 *    again when it has changed.
 *  - Root's board is readable by all. After posting, root raises the generation of every board.
 *  - A slot has two postings, and sequence picks the current one. A recorder writes the other and
 *    then raises sequence; a reader whose sequence has changed under it reads again.
 */
#pragma once

#include <linux/futex.h>

#include "runtime/shm/buffer.h"

enum {
	CONTROL_SLOTS = 16,
	RECORDER_DESC_SIZE = 32768,
	PUBLISHED_PROCESSES_MAX = 256,
	PUBLISHED_CGROUP_MAX = 1024,
	PUBLISHED_RULES_MAX = 20480,
	PUBLISHED_COUNTERS_MAX = 4,
};

/* The boards that an application follows. Root's applications have only their own. */
enum control_page_role { CONTROL_PAGE_OWN, CONTROL_PAGE_ROOT, CONTROL_PAGE_ROLES };

/* What an application could not tell a session through its buffer. The counts only grow. */
struct join_errors {
	_Atomic uint64_t no_buffer; /* events lost */
	_Atomic uint64_t declined;  /* processes that did not know the posting's version */
	_Atomic uint64_t unsure; /* processes that could not read the posting, or their own scope */
};

/* A thread that sets flags when the rules change. Until it has, its process's events stay off. */
struct watcher {
	_Atomic uint32_t thread; /* a robust futex, as a slot's claim is */
	_Atomic uint32_t seen;	 /* a watcher_mark(), or 0 once a recorder has waited in vain */
};

enum { WATCHERS_MAX = 1920, STATUS_PAGE_SIZE = 16384 };

static inline uint32_t watcher_mark(uint64_t generation)
{
	return (uint32_t)generation << 1 | 1;
}

/*
 * A file of its own beside the board. A process that could write to any part of root's board could
 * remap it, and post rules for all users after dropping its privileges.
 */
struct status_page {
	struct join_errors slots[CONTROL_PAGE_ROLES][CONTROL_SLOTS];
	_Atomic uint64_t span_blocks; /* of span ids, handed out so far */
	struct watcher watchers[WATCHERS_MAX];
};

_Static_assert(sizeof(struct status_page) <= STATUS_PAGE_SIZE, "the layout is fixed");

struct control_slot {
	/*
	 * The low half is a robust futex: the id of a recorder's thread, which the kernel clears
	 * when that dies. The high half tells one boot from another, for run directories that
	 * outlive one.
	 */
	_Atomic uint64_t claim;
	_Atomic uint64_t recorder_id; /* 0 until posted, and again from the end of tracing */
	_Atomic uint32_t sequence;
	/* A futex that never changes, so that readers of the board can wake it. */
	uint32_t doorbell;
	/* The session, from before it has buffers until after, so that a dead one's can be found.
	 */
	_Atomic uint64_t holder;
	char spare[32];
};

enum published_scope {
	PUBLISHED_ALL,
	PUBLISHED_TREE,	   /* the processes and their descendants */
	PUBLISHED_COMMAND, /* those, and holders of the session's token */
	PUBLISHED_CGROUP,  /* or, in another cgroup namespace, as PUBLISHED_TREE */
};

enum delivery_mode {
	DELIVERY_STREAM,
	DELIVERY_OVERWRITE,	 /* a full ring drops its oldest packet */
	DELIVERY_WAKE_PER_EVENT, /* the recorder is woken when it asks to be */
};

enum record_clock { RECORD_CLOCK_MONOTONIC, RECORD_CLOCK_COUNTER, RECORD_CLOCKS };

/*
 * A list with colons: the sessions whose COMMAND this process descends from, in hex, each followed
 * by "u" and the id that the COMMAND's user has outside any user namespace that it may enter.
 */
#define RECORDER_TOKEN_NAME "WEFT_SESSION"

struct published_process {
	uint32_t pid;	 /* in its own namespace */
	uint32_t pid_ns; /* that namespace's inode */
	uint64_t start;	 /* clock ticks since boot, outside any time namespace */
	uint64_t end;	 /* by when it was gone, and its id free for another; or 0 */
};

/* Followed by the filter's nodes and text, the names and the exclusions, up to a multiple of 8. */
struct published_rule {
	uint16_t names_length;
	uint16_t exclusions_length;
	uint8_t level_min;
	uint8_t level_max;
	uint16_t node_count;
	uint16_t filter_length;
	/* 0 for a rule. Otherwise its nodes are a count's formula, whose number is one less. */
	uint16_t formula;
	uint16_t spare[2];
	uint16_t stack_kinds;
	uint16_t stack_by_frame_pointers;
	uint32_t stack_copy_size;
};

/* As perf_event_open() takes it. */
struct published_counter {
	uint64_t type;
	uint64_t config;
};

struct recorder_desc {
	uint32_t version;
	uint32_t scope;
	uint64_t recorder_id;
	uint64_t block_ns; /* how long a writer may wait for room, if it is a COMMAND's or allows
			      that */
	uint32_t clock;
	uint32_t process_count;
	uint32_t rules_size;
	uint32_t cgroup_ns;
	uint64_t contexts;	 /* that records carry besides their writer */
	uint64_t named_contexts; /* in filters */
	uint32_t counter_count;
	uint32_t delivery;
	struct published_counter counters[PUBLISHED_COUNTERS_MAX];
	struct geometry geometry;
	struct published_process processes[PUBLISHED_PROCESSES_MAX];
	char cgroup[PUBLISHED_CGROUP_MAX]; /* as in /proc/PID/cgroup: "0::/system.slice" */
	char rules[PUBLISHED_RULES_MAX];
	/* A session whose events this one takes over, so that none goes to both. */
	uint64_t replaces;
	uint64_t lineage;	/* the first of the sessions that have replaced each other */
	uint32_t rules_edition; /* rises when the rules change */
	char more_spare[844];
};

struct control_page {
	union {
		struct {
			_Atomic uint64_t generation;
			_Atomic uint32_t version; /* 0 until a recorder has used the board */
			_Alignas(128) struct control_slot slots[CONTROL_SLOTS];
		};
		char header_section[SECTION_ALIGN];
	};
	/* Holes, until a recorder allocates those of its slot. */
	struct recorder_desc descs[CONTROL_SLOTS][2];
};

_Static_assert(sizeof(struct recorder_desc) == RECORDER_DESC_SIZE, "the layout is fixed");
_Static_assert(sizeof(struct control_page) == 17 * (size_t)SECTION_ALIGN, "the layout is fixed");

static inline bool recorder_desc_is_known(const struct recorder_desc *desc)
{
	return desc->version == LAYOUT_VERSION || desc->version == LAYOUT_WITH_SMALL_RINGS;
}

/* The session that a living recorder has posted in a slot, or 0. */
static inline uint64_t control_slot_recorder(const struct control_slot *slot)
{
	// Pairs with the release in rundir_publish(): without it we could read an unfinished
	// posting.
	uint64_t recorder_id = load_acquire(&slot->recorder_id);
	return load_relaxed(&slot->claim) & FUTEX_TID_MASK ? recorder_id : 0;
}
