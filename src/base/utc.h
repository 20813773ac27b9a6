/*
 * Converts between the system's time and dates in UTC, whatever TZ says. glibc's gmtime_r() and
 * timegm() do not: in a zone such as right/UTC they count leap seconds, which the clock omits.
 */
#pragma once

#include <time.h>

/* As gmtime_r(), but it sets only the date and the time of day. Returns `ret`. */
struct tm *utc_from_seconds(time_t seconds, struct tm *ret);
/* As timegm(). The month must be valid, and the day and the time may run over. */
time_t utc_to_seconds(const struct tm *parts);
