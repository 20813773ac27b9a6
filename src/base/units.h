/* Numbers as users type and read them. */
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

/* Decimal, or as C has hexadecimal and octal. */
bool number_parse(const char *text, uint64_t *ret);
/* "4096", "64k", "1.5MiB" */
struct error *size_parse(const char *text, uint64_t *ret);
/* "250ms", "1.5h". A bare number is seconds. */
struct error *duration_parse(const char *text, uint64_t *ret);

struct numbers {
	uint32_t *items;
	size_t count;
};

/* Appends "1,5,7" or, if ranges are allowed, "0-3,8". what names an item in errors. */
struct error *numbers_parse(const char *text, const char *what, uint32_t max, bool ranges,
			    struct numbers *numbers);
bool numbers_have(const struct numbers *numbers, uint32_t number);

/* Returned by value, so that it can be an argument: printf("%s", size_format(n).text). */
struct formatted {
	char text[32];
};

/* "1.5 MiB" */
struct formatted size_format(uint64_t bytes);
/* "1.52 ms" */
struct formatted duration_format(double ns);
/* "1,234,567" */
struct formatted count_format(uint64_t count);

/* The local time now, as strftime() would have it. */
#define DATE_IN_NAMES "%Y%m%d-%H%M%S"
#define DATE_WITH_ZONE "%Y%m%dT%H%M%S%z"
__attribute__((format(strftime, 1, 0))) struct formatted date_format(const char *format);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
