/*
 * Converts the times in applications' records to the trace's clock, which is CLOCK_MONOTONIC as
 * seen outside any time namespace. With --clock fast, records hold values of the processor's
 * counter. Each such value is converted by interpolating between two anchors, which are
 * simultaneous readings of the counter and the clock. The result follows NTP's adjustments, and two
 * values never change order.
 */
#pragma once

#include <pthread.h>

#include "base/units.h"
#include "output/trace_clock.h"

enum { ANCHORS_MAX = 8192, LONG_HISTORY = 1 << 20 };

/* Readings of the processor's counter and of the trace's clock at one moment. */
struct anchor {
	uint64_t counter;
	uint64_t ns;
};

struct timebase {
	bool uses_counter;
	/* A counter value must always convert to the same time, since snapshots overlap. */
	bool must_repeat;
	int64_t offset; /* how many nanoseconds our CLOCK_MONOTONIC is ahead of the trace's clock */
	uint64_t now;	/* the time of the latest timebase_advance(), for the main thread only */

	pthread_mutex_t lock; /* protects the members below */
	struct anchor origin; /* the first anchor, which is kept for good */
	uint64_t anchor_count;
	/* How many anchors there are up to the newest that a conversion has used. */
	uint64_t used_count;
	struct anchor anchors[ANCHORS_MAX]; /* the latest anchors, as a circular array */
	struct anchor *long_history; /* LONG_HISTORY anchors that are used instead, or NULL */
};

/* One thread's state while it converts the times of records that were written before `now`. */
struct time_converter {
	struct timebase *timebase;
	bool uses_counter;
	uint64_t now;
	/* The first of the two anchors between which the last conversion interpolated. */
	struct anchor from;
	uint64_t span;	/* the counter's rise from `from` to the second anchor */
	uint64_t slope; /* the nanoseconds in 2^32 counts, between those anchors */
};

/*
 * Sets up a zeroed timebase. If `wants_counter` is set but the processor's counter is not reliable
 * here, the timebase uses the kernel's clock instead, and a warning is returned.
 */
struct error *timebase_init(struct timebase *timebase, bool wants_counter);
/*
 * Makes a counter value convert to the same time however often, and for many minutes. A probed call
 * needs that, since its exit names its entry only by the entry's time. End with timebase_destroy().
 */
void timebase_keep_conversions(struct timebase *timebase);
void timebase_destroy(struct timebase *timebase);
/*
 * Returns the time, and adds an anchor if the counter is in use. Call this after loading a ring's
 * head, and before converting the times of the records up to that head. Any thread may call it.
 */
uint64_t timebase_read(struct timebase *timebase);
/* Stores the result of timebase_read() in `now`. */
void timebase_advance(struct timebase *timebase);

/* `now` is a time that timebase_read() has returned. */
static inline struct time_converter time_converter_at(struct timebase *timebase, uint64_t now)
{
	return (struct time_converter){ timebase, timebase->uses_counter, .now = now };
}

/* The slow path of time_convert(): finds the anchors around `counter`, and converts it. */
uint64_t time_converter_seek(struct time_converter *converter, uint64_t counter);

/* Converts a record's time. The result is never in the future, whatever the record holds. */
static inline uint64_t time_convert(struct time_converter *converter, uint64_t time)
{
	if (!converter->uses_counter)
		return time < converter->now ? time : converter->now;
	uint64_t since = time - converter->from.counter;
	if (__builtin_expect(since >= converter->span, 0))
		return time_converter_seek(converter, time);
	return converter->from.ns + (uint64_t)((unsigned __int128)since * converter->slope >> 32);
}
