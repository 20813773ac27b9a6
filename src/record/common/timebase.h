/*
 * Converts the times in applications' records to the trace's clock, which is CLOCK_MONOTONIC as
 * seen outside any time namespace. With --clock fast, records hold values of the processor's
 * counter. Those are interpolated between anchors, which follows NTP's steering and never reverses
 * the order of two values.
 */
#pragma once

#include "base/units.h"
#include "output/trace_clock.h"

enum { ANCHORS_MAX = 8192 };

/* Readings of the processor's counter and of the trace's clock at one moment. */
struct anchor {
	uint64_t counter;
	uint64_t ns;
};

struct timebase {
	bool uses_counter;
	bool must_repeat; /* a value must always convert the same, since snapshots overlap */
	int64_t offset;	  /* the value of trace_clock_offset() */
	uint64_t now;	  /* the time of the latest timebase_advance() */

	/* The interval between two anchors that the last conversion used. */
	struct anchor from;
	uint64_t span;	/* its length in counts */
	uint64_t slope; /* nanoseconds for 2^32 counts */

	struct anchor origin; /* the first anchor, which is kept for good */
	uint64_t anchor_count;
	uint64_t used_count;		    /* how many anchors conversions have relied on */
	struct anchor anchors[ANCHORS_MAX]; /* the latest anchors, as a circular array */
};

/*
 * Sets up a zeroed timebase. If `wants_counter` is set but the processor's counter is not reliable
 * here, the timebase uses the kernel's clock instead, and a warning is returned.
 */
struct error *timebase_init(struct timebase *timebase, bool wants_counter);
/*
 * Reads the clock into `now`, and adds an anchor if the counter is in use. Call this after loading
 * a ring's head, and before converting the times of the records up to that head.
 */
void timebase_advance(struct timebase *timebase);
/* The slow path of timebase_convert(): finds the anchors around `counter`, and converts it. */
uint64_t timebase_seek(struct timebase *timebase, uint64_t counter);

/* Converts a record's time. The result is never later than `now`, whatever the record holds. */
static inline uint64_t timebase_convert(struct timebase *timebase, uint64_t time)
{
	if (!timebase->uses_counter)
		return time < timebase->now ? time : timebase->now;
	uint64_t since = time - timebase->from.counter;
	if (__builtin_expect(since >= timebase->span, 0))
		return timebase_seek(timebase, time);
	return timebase->from.ns + (uint64_t)((unsigned __int128)since * timebase->slope >> 32);
}
