/*
 * Turns the times in records into CLOCK_MONOTONIC, as seen outside any time namespace.
 *
 * Values of the processor's counter are interpolated between anchors: readings of both clocks at
 * one moment. That follows NTP's steering, and never reverses the order of two values.
 */
#pragma once

#include "base/units.h"
#include "output/trace_clock.h"

enum { ANCHORS_MAX = 8192 };

struct anchor {
	uint64_t counter;
	uint64_t ns;
};

struct timebase {
	bool uses_counter;
	bool must_repeat; /* a value converts the same each time, since snapshots overlap */
	int64_t offset;
	uint64_t now; /* at the latest timebase_advance() */

	/* The stretch that was last used. */
	struct anchor from;
	uint64_t span;
	uint64_t slope; /* nanoseconds for 2^32 counts */

	struct anchor origin;
	uint64_t anchor_count;
	uint64_t used_count;		    /* the anchors that conversions have relied on */
	struct anchor anchors[ANCHORS_MAX]; /* the latest, as a ring */
};

/* Gives a warning, and uses the kernel's clock, if the counter was wanted but will not do. */
struct error *timebase_init(struct timebase *timebase, bool wants_counter);
/* Between loading a ring's head and converting the times before it. */
void timebase_advance(struct timebase *timebase);
uint64_t timebase_seek(struct timebase *timebase, uint64_t counter);

/* The result is never later than now, whatever an application wrote. */
static inline uint64_t timebase_convert(struct timebase *timebase, uint64_t time)
{
	if (!timebase->uses_counter)
		return time < timebase->now ? time : timebase->now;
	uint64_t since = time - timebase->from.counter;
	if (__builtin_expect(since >= timebase->span, 0))
		return timebase_seek(timebase, time);
	return timebase->from.ns + (uint64_t)((unsigned __int128)since * timebase->slope >> 32);
}
