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
	BOARD_SLOTS = 16,
	POSTING_SIZE = 32768,
	POSTED_PROCESSES_MAX = 256,
	POSTED_CGROUP_MAX = 1024,
	POSTED_RULES_MAX = 20480,
	POSTED_COUNTERS_MAX = 4,
};

/* The boards that an application follows. Root's applications have only their own. */
enum board_role { BOARD_OWN, BOARD_ROOT, BOARD_ROLES };

/* What an application could not tell a session through its buffer. The counts only grow. */
struct tally {
	_Atomic uint64_t no_buffer; /* events lost */
	_Atomic uint64_t declined;  /* processes that did not know the posting's version */
	_Atomic uint64_t unsure; /* processes that could not read the posting, or their own scope */
};

/* A thread that sets flags when the rules change. Until it has, its process's events stay off. */
struct watcher {
	_Atomic uint32_t thread; /* a robust futex, as a slot's claim is */
	_Atomic uint32_t seen;	 /* a watcher_mark(), or 0 once a recorder has waited in vain */
};

enum { WATCHERS_MAX = 1920, TALLIES_SIZE = 16384 };

static inline uint32_t watcher_mark(uint64_t generation)
{
	return (uint32_t)generation << 1 | 1;
}

/*
 * A file of its own beside the board. A process that could write to any part of root's board could
 * remap it, and post rules for all users after dropping its privileges.
 */
struct tallies {
	struct tally slots[BOARD_ROLES][BOARD_SLOTS];
	_Atomic uint64_t span_blocks; /* of span ids, handed out so far */
	struct watcher watchers[WATCHERS_MAX];
};

_Static_assert(sizeof(struct tallies) <= TALLIES_SIZE, "the layout is fixed");

struct board_slot {
	/*
	 * The low half is a robust futex: the id of a recorder's thread, which the kernel clears
	 * when that dies. The high half tells one boot from another, for run folders that outlive
	 * one.
	 */
	_Atomic uint64_t claim;
	_Atomic uint64_t session; /* 0 until posted, and again from the end of tracing */
	_Atomic uint32_t sequence;
	/* A futex that never changes, so that readers of the board can wake it. */
	uint32_t doorbell;
	/* The session, from before it has buffers until after, so that a dead one's can be found.
	 */
	_Atomic uint64_t holder;
	char spare[32];
};

enum posted_scope {
	POSTED_ALL,
	POSTED_TREE,	/* the processes and their descendants */
	POSTED_COMMAND, /* those, and holders of the session's token */
	POSTED_CGROUP,	/* or, in another cgroup namespace, as POSTED_TREE */
};

enum posted_delivery {
	POSTED_STREAM,
	POSTED_OVERWRITE, /* a full ring drops its oldest packet */
	POSTED_PROMPT,	  /* the recorder is woken when it asks to be */
};

enum posted_clock { POSTED_MONOTONIC, POSTED_COUNTER, POSTED_CLOCKS };

/*
 * A list with colons: the sessions whose COMMAND this process descends from, in hex, each followed
 * by "u" and the id that the COMMAND's user has outside any user namespace that it may enter.
 */
#define SESSION_TOKEN_NAME "WEFT_SESSION"

struct posted_process {
	uint32_t pid;	 /* in its own namespace */
	uint32_t pid_ns; /* that namespace's inode */
	uint64_t start;	 /* clock ticks since boot, outside any time namespace */
	uint64_t end;	 /* by when it was gone, and its id free for another; or 0 */
};

/* Followed by the filter's nodes and text, the names and the exclusions, up to a multiple of 8. */
struct posted_rule {
	uint16_t names_length;
	uint16_t exclusions_length;
	uint8_t level_min;
	uint8_t level_max;
	uint16_t node_count;
	uint16_t filter_length;
	/* 0 for a rule. Otherwise its nodes are a count's formula, whose number is one less. */
	uint16_t formula;
	uint16_t spare[2];
	uint16_t stack_halves;
	uint16_t stack_by_frame_pointers;
	uint32_t stack_copy_size;
};

/* As perf_event_open() takes it. */
struct posted_counter {
	uint64_t type;
	uint64_t config;
};

struct posting {
	uint32_t version;
	uint32_t scope;
	uint64_t session;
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
	struct posted_counter counters[POSTED_COUNTERS_MAX];
	struct geometry geometry;
	struct posted_process processes[POSTED_PROCESSES_MAX];
	char cgroup[POSTED_CGROUP_MAX]; /* as in /proc/PID/cgroup: "0::/system.slice" */
	char rules[POSTED_RULES_MAX];
	/* A session whose events this one takes over, so that none goes to both. */
	uint64_t replaces;
	uint64_t lineage;	/* the first of the sessions that have replaced each other */
	uint32_t rules_edition; /* rises when the rules change */
	char more_spare[844];
};

struct board {
	union {
		struct {
			_Atomic uint64_t generation;
			_Atomic uint32_t version; /* 0 until a recorder has used the board */
			_Alignas(128) struct board_slot slots[BOARD_SLOTS];
		};
		char header_section[SECTION_ALIGN];
	};
	/* Holes, until a recorder allocates those of its slot. */
	struct posting postings[BOARD_SLOTS][2];
};

_Static_assert(sizeof(struct posting) == POSTING_SIZE, "the layout is fixed");
_Static_assert(sizeof(struct board) == 17 * (size_t)SECTION_ALIGN, "the layout is fixed");

static inline bool posting_is_known(const struct posting *posting)
{
	return posting->version == LAYOUT_VERSION || posting->version == LAYOUT_WITH_SMALL_RINGS;
}

/* The session that a living recorder has posted in a slot, or 0. */
static inline uint64_t board_slot_session(const struct board_slot *slot)
{
	// Pairs with the release in venue_post(): without it we could read an unfinished posting.
	uint64_t session = load_acquire(&slot->session);
	return load_relaxed(&slot->claim) & FUTEX_TID_MASK ? session : 0;
}
