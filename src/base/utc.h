/*
 * Converts between Unix time and dates in UTC, whatever TZ says. glibc's gmtime_r() and timegm()
 * depend on TZ: in a zone such as right/UTC they count leap seconds, which the system clock omits.
 */
#pragma once

#include <time.h>

/*
 * Converts Unix time to a date and time of day in UTC. The other members of `ret`, such as the
 * weekday, are zeroed. Returns `ret`.
 */
struct tm *utc_from_seconds(time_t seconds, struct tm *ret);

/*
 * Converts a date and time in UTC to Unix time. The month must be valid. A day, hour, minute or
 * second that is out of range carries over into the next larger unit.
 */
time_t utc_to_seconds(const struct tm *parts);
