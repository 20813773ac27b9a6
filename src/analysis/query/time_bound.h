/* A point in a trace, as --begin and --end name it. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/error.h"

enum time_bound_kind {
	TIME_BOUND_NONE,
	TIME_BOUND_OFFSET,    /* "1.5s": from the first event */
	TIME_BOUND_MONOTONIC, /* ten digits or more: a time_ns */
	TIME_BOUND_TIME,      /* "14:03:07.25": local, within a day of the first event */
	TIME_BOUND_DATE,      /* "2026-03-01T14:03:07Z", or with "+01:00"; otherwise local */
};

struct time_bound {
	enum time_bound_kind kind;
	uint64_t ns; /* all of it, or the fraction of a second */
	struct tm parts;
	bool is_utc; /* and then ahead of it by parts.tm_gmtoff */
};

struct error *time_bound_parse(const char *text, struct time_bound *ret);
/* In nanoseconds since 1970, given the first event's times by both clocks. */
int64_t time_bound_resolve(const struct time_bound *bound, int64_t first_wall, uint64_t first_time);
