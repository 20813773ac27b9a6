#include "record/common/timebase.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "runtime/shm/cycle_counter.h"

struct error *timebase_init(struct timebase *timebase, bool wants_counter)
{
	timebase->offset = trace_clock_offset();
	pthread_mutex_init(&timebase->lock, NULL);

	struct error *warning = NULL;
	if (wants_counter) {
		scoped_free char *source = file_read_system("/sys/devices/system/clocksource/"
							    "clocksource0/current_clocksource");
		timebase->uses_counter = source &&
					 strcmp(source, CYCLE_COUNTER_CLOCK_SOURCE "\n") == 0;
		if (!timebase->uses_counter)
			warning = error_new("--clock fast needs the kernel's clock source to be "
					    "'" CYCLE_COUNTER_CLOCK_SOURCE
					    "'; using the monotonic clock");
	}
	timebase_advance(timebase);
	timebase->origin = timebase->anchors[0];
	return warning;
}

void timebase_keep_conversions(struct timebase *timebase)
{
	timebase->must_repeat = true;
	if (timebase->uses_counter)
		timebase->long_history = memcpy(xcalloc(LONG_HISTORY, sizeof(struct anchor)),
						timebase->anchors,
						timebase->anchor_count * sizeof(struct anchor));
}

void timebase_destroy(struct timebase *timebase)
{
	free(timebase->long_history);
}

static struct anchor *anchor_at(struct timebase *timebase, uint64_t index)
{
	return timebase->long_history ? &timebase->long_history[index % LONG_HISTORY] :
					&timebase->anchors[index % ANCHORS_MAX];
}

/* Returns the tightest of a few readings, since an interrupt or a cache miss would skew one. */
static struct anchor anchor_read(int64_t offset)
{
	struct anchor best = { 0 };
	uint64_t narrowest = UINT64_MAX;
	for (int i = 0; i < 4; i++) {
		uint64_t before = cycle_counter_read_ordered();
		uint64_t ns = clock_ns(CLOCK_MONOTONIC) - offset;
		uint64_t width = cycle_counter_read_ordered() - before;
		if (width <= narrowest) {
			narrowest = width;
			best = (struct anchor){ before + width / 2, ns };
		}
	}
	return best;
}

uint64_t timebase_read(struct timebase *timebase)
{
	if (!timebase->uses_counter)
		return clock_ns(CLOCK_MONOTONIC) - timebase->offset;
	pthread_mutex_lock(&timebase->lock);
	struct anchor anchor = anchor_read(timebase->offset);
	uint64_t count = timebase->anchor_count;
	if (count && anchor.counter < anchor_at(timebase, count - 1)->counter) {
		// The counter starts again after a suspend on some machines.
		timebase->origin = anchor;
		count = timebase->used_count = 0;
	} else if (count > 2 && !(timebase->must_repeat && timebase->used_count == count) &&
		   anchor_at(timebase, count - 1)->ns - anchor_at(timebase, count - 2)->ns <
			   (timebase->must_repeat ? NS_PER_S : NS_PER_MS)) {
		// The newest anchor is replaced, so that the array reaches back several seconds, or
		// for snapshots hours, however often we drain.
		count--;
	}
	*anchor_at(timebase, count) = anchor;
	timebase->anchor_count = count + 1;
	pthread_mutex_unlock(&timebase->lock);
	return anchor.ns;
}

void timebase_advance(struct timebase *timebase)
{
	timebase->now = timebase_read(timebase);
}

static uint64_t seek(struct time_converter *converter, uint64_t counter)
{
	struct timebase *timebase = converter->timebase;
	uint64_t high = timebase->anchor_count - 1;
	uint64_t low = high - MIN(high, (timebase->long_history ? LONG_HISTORY : ANCHORS_MAX) -
						UINT64_C(1));
	if (counter >= anchor_at(timebase, high)->counter)
		return anchor_at(timebase, high)->ns;
	if (counter < timebase->origin.counter)
		return timebase->origin.ns;

	struct anchor from = timebase->origin;
	if (counter < anchor_at(timebase, low)->counter) {
		high = low;
	} else {
		while (high - low > 1) {
			uint64_t middle = low + (high - low) / 2;
			*(anchor_at(timebase, middle)->counter <= counter ? &low : &high) = middle;
		}
		from = *anchor_at(timebase, low);
	}
	struct anchor to = *anchor_at(timebase, high);
	timebase->used_count = MAX(timebase->used_count, high + 1);
	converter->from = from;
	converter->span = to.counter - from.counter;
	converter->slope =
		(uint64_t)(((unsigned __int128)(to.ns - from.ns) << 32) / converter->span);
	return from.ns +
	       (uint64_t)((unsigned __int128)(counter - from.counter) * converter->slope >> 32);
}

uint64_t time_converter_seek(struct time_converter *converter, uint64_t counter)
{
	pthread_mutex_lock(&converter->timebase->lock);
	uint64_t time = seek(converter, counter);
	pthread_mutex_unlock(&converter->timebase->lock);
	return time;
}
