/* What a recording has recorded, lost and deleted, for its summary and for its parts' accounts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "event/loss.h"

/* Counts that no stream keeps. Whoever writes the events adds to them; see output_counters(). */
struct output_counters {
	uint64_t truncated;   /* events that were recorded with a field truncated */
	uint64_t unreadable;  /* events that were recorded with a field that could not be read */
	uint64_t lost_stacks; /* events whose stack the recorder was too late to unwind */
	uint64_t unnamed_threads;   /* threads that have events, and whose names were lost */
	uint64_t state_dump_events; /* events that only describe the state at the start */
	uint64_t unbinned;	    /* events that were counted, but are in no histogram */
};

/* The counts of a whole recording so far. */
struct totals {
	uint64_t events; /* that were written, with those that were deleted later */
	uint64_t bytes;	 /* that were written, with those that were deleted later */
	uint64_t lost[LOSS_COUNT];
	uint64_t all_lost;   /* the sum of `lost` */
	uint64_t truncated;  /* events that were recorded with a field truncated */
	uint64_t unreadable; /* events that were recorded with a field that could not be read */
	uint64_t stacks;     /* events whose stack the recorder was too late to unwind */
	uint64_t unnamed;    /* threads that have events, and whose names were lost */
	uint64_t state_dump_events; /* events that only describe the state at the start */
	uint64_t clamped;      /* events that got a later time, to keep their stream in order */
	uint64_t unbinned;     /* events that were counted, but are in no histogram */
	uint64_t deleted;      /* events that were written, and then deleted to make room */
	unsigned parts;	       /* numbered chunks or snapshots, with those that were deleted */
	bool deleted_for_disk; /* the disk filled before the size limit was reached */
	bool exceeds_limit;    /* the newest part alone is larger than the size limit */
};

/*
 * Returns what was counted between `before` and `now`. `bytes`, `parts` and the flags are as in
 * `now`.
 */
struct totals totals_since(struct totals now, const struct totals *before);
