/* A point in a trace, as --begin and --end name it. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/error.h"

enum moment_kind {
	MOMENT_NONE,
	MOMENT_OFFSET,	  /* "1.5s": from the first event */
	MOMENT_MONOTONIC, /* ten digits or more: a time_ns */
	MOMENT_TIME,	  /* "14:03:07.25": local, within a day of the first event */
	MOMENT_DATE,	  /* "2026-03-01T14:03:07Z", or with "+01:00"; otherwise local */
};

struct moment {
	enum moment_kind kind;
	uint64_t ns; /* all of it, or the fraction of a second */
	struct tm parts;
	bool is_utc; /* and then ahead of it by parts.tm_gmtoff */
};

struct error *moment_parse(const char *text, struct moment *ret);
/* In nanoseconds since 1970, given the first event's times by both clocks. */
int64_t moment_resolve(const struct moment *moment, int64_t first_wall, uint64_t first_time);
