/* What a recording has recorded, lost and deleted, for its summary and for its parts' accounts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "event/loss.h"

/* Counts that no stream keeps. Whoever writes the events adds to them; see output_counters(). */
struct output_counters {
	/* Drain workers add to the first two counts too. */
	_Atomic uint64_t truncated;  /* events that were recorded with a field truncated */
	_Atomic uint64_t unreadable; /* events with a field that could not be read */
	/*
	 * Events whose stack is incomplete, because a mapping or its file was gone before the
	 * recorder could read it.
	 */
	uint64_t lost_stacks;
	uint64_t unnamed_threads;   /* threads that have events, and whose names were lost */
	uint64_t state_dump_events; /* events that belong to a state dump */
	/*
	 * Events that were counted but are in no histogram, because their value was out of range or
	 * there was no room for another bin.
	 */
	uint64_t unbinned;
};

/* The counts of a whole recording so far. */
struct totals {
	uint64_t events; /* the events written, including those that were deleted later */
	uint64_t bytes;	 /* the bytes written, including those that were deleted later */
	uint64_t lost[LOSS_COUNT];
	uint64_t all_lost;   /* the sum of `lost` */
	uint64_t truncated;  /* events that were recorded with a field truncated */
	uint64_t unreadable; /* events that were recorded with a field that could not be read */
	/*
	 * Events whose stack is incomplete, because a mapping or its file was gone before the
	 * recorder could read it.
	 */
	uint64_t stacks;
	uint64_t unnamed;	    /* threads that have events, and whose names were lost */
	uint64_t state_dump_events; /* events that belong to a state dump */
	uint64_t clamped; /* events that got a later time, to keep their stream in order */
	/*
	 * Events that were counted but are in no histogram, because their value was out of range or
	 * there was no room for another bin.
	 */
	uint64_t unbinned;
	uint64_t deleted;      /* events that were written, and then deleted to make room */
	unsigned parts;	       /* numbered chunks or snapshots, including deleted ones */
	bool deleted_for_disk; /* whether the disk filled before any size limit was reached */
	bool exceeds_limit;    /* whether the newest part alone is larger than the size limit */
};

/*
 * Returns what was counted between `before` and `now`. `bytes`, `parts` and the flags are as in
 * `now`.
 */
struct totals totals_since(struct totals now, const struct totals *before);
