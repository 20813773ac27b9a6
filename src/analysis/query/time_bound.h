/* Parses the argument of --begin or --end, and converts it to a wall time in a given trace. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/error.h"

enum time_bound_kind {
	TIME_BOUND_NONE,   /* the option was not given */
	TIME_BOUND_OFFSET, /* "1.5s": a duration after the first event */
	/* Ten digits or more: nanoseconds by the trace's clock, as in the "time_ns" of JSON. */
	TIME_BOUND_MONOTONIC,
	TIME_BOUND_TIME, /* "14:03:07.25": a time of day, within a day of the first event */
	TIME_BOUND_DATE, /* "2026-03-01T14:03:07": a date and a time of day */
};

struct time_bound {
	enum time_bound_kind kind;
	/*
	 * In nanoseconds: the whole value of a TIME_BOUND_OFFSET or a TIME_BOUND_MONOTONIC, and for
	 * the other kinds the fraction of a second that follows `parts`.
	 */
	uint64_t ns;
	struct tm parts; /* the date and the time of day */
	/*
	 * The text ended in a zone, such as "Z" or "+01:00", so the time is UTC plus
	 * `parts.tm_gmtoff`. Otherwise it is local time.
	 */
	bool is_utc;
};

struct error *time_bound_parse(const char *text, struct time_bound *ret);
/*
 * Returns the bound in nanoseconds since 1970, limited to the range of an int64_t. `first_wall` is
 * the wall time of the trace's first event, and `first_time` that event's time by the trace's
 * clock.
 */
int64_t time_bound_resolve(const struct time_bound *bound, int64_t first_wall, uint64_t first_time);
