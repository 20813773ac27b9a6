/*
 * A set of time intervals that have been counted already. Where overlapping recordings show the
 * same thread, it keeps the time that they share from being counted twice.
 */
#pragma once

#include "ctf/sidecar/pauses.h"

/* A zeroed struct is an empty set. */
struct covered_time {
	/*
	 * The intervals in time order, none touching another. They are not pauses, and only borrow
	 * that type.
	 */
	struct pauses intervals;
};

/*
 * Adds the interval from `begin` to `end`, and returns how many of its nanoseconds were not yet in
 * the set. To bound its memory, a very large set joins its oldest intervals, and the time between
 * those then counts as covered.
 */
uint64_t covered_time_add(struct covered_time *covered, int64_t begin, int64_t end);
/* Frees a struct covered_time that was allocated on the heap. It can be passed to map_destroy(). */
void covered_time_free(void *covered);
