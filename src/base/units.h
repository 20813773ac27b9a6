/* Parses and formats sizes, durations, counts and dates as users type and read them. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* Returns the time of `clock` in nanoseconds. */
static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

/*
 * Parses all of `text` as an unsigned number: decimal, hexadecimal after 0x, or octal after 0.
 * Returns false if it is not one, or if it does not fit 64 bits.
 */
bool number_parse(const char *text, uint64_t *ret);

/* Parses a size such as "4096", "64k" or "1.5MiB" into bytes. Units are powers of 1024. */
struct error *size_parse(const char *text, uint64_t *ret);

/* Parses a duration such as "250ms" or "1.5h" into nanoseconds. A bare number is seconds. */
struct error *duration_parse(const char *text, uint64_t *ret);

/*
 * A list of numbers such as CPUs or process IDs. A zeroed list is empty, and its owner frees
 * `items`.
 */
struct number_list {
	uint32_t *items;
	size_t count;
};

/*
 * Parses a list such as "1,5,7" or, if `ranges` is set, "0-3,8", and appends the numbers that are
 * not in `numbers` yet. No number may exceed `max`. `what` names one item in the error message.
 */
struct error *number_list_parse(const char *text, const char *what, uint32_t max, bool ranges,
				struct number_list *numbers);
bool number_list_has(const struct number_list *numbers, uint32_t number);

/*
 * A short formatted string. It is returned by value, so that it needs no freeing and can be used as
 * an argument: printf("%s", size_format(n).text).
 */
struct formatted {
	char text[32];
};

/* Formats a size in a suitable unit, as in "1.5 MiB". */
struct formatted size_format(uint64_t bytes);

/* Formats a duration in a suitable unit, as in "1.52 ms". */
struct formatted duration_format(double ns);

/* Formats a count with commas between the thousands, as in "1,234,567". */
struct formatted count_format(uint64_t count);

/* Two formats for date_format(): one for the names of files, and one that states the time zone. */
#define DATE_IN_NAMES "%Y%m%d-%H%M%S"
#define DATE_WITH_ZONE "%Y%m%dT%H%M%S%z"

/* Formats the current local time with a strftime() `format`. */
__attribute__((format(strftime, 1, 0))) struct formatted date_format(const char *format);

/* Returns the ending of an English noun that follows `count`: "" for 1, and otherwise "s". */
static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
