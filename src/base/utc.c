#include "base/utc.h"

#include <stdbool.h>
#include <stdint.h>

enum { SECONDS_PER_DAY = 86400, DAYS_PER_400_YEARS = 146097 };

static int64_t divide_down(int64_t dividend, int64_t divisor)
{
	return dividend / divisor - (dividend % divisor < 0);
}

static int64_t leap_years_before(int64_t year)
{
	return divide_down(year - 1, 4) - divide_down(year - 1, 100) + divide_down(year - 1, 400);
}

/* Returns the days from 1970 to the first of a month. January is month 0. */
static int64_t days_before(int64_t year, int month)
{
	static const int days_before_month[] = { 0,   31,  59,	90,  120, 151,
						 181, 212, 243, 273, 304, 334 };
	bool is_after_february = month > 1;
	return 365 * (year - 1970) + leap_years_before(year + is_after_february) -
	       leap_years_before(1970) + days_before_month[month];
}

struct tm *utc_from_seconds(time_t seconds, struct tm *ret)
{
	int64_t days = divide_down(seconds, SECONDS_PER_DAY);
	int of_day = (int)(seconds - days * SECONDS_PER_DAY);
	// The estimate is never too early, and is late by two years at most.
	int64_t year = 1971 + divide_down(400 * days, DAYS_PER_400_YEARS);
	while (days_before(year, 0) > days)
		year--;
	int month = 11;
	while (days_before(year, month) > days)
		month--;
	*ret = (struct tm){ .tm_year = (int)(year - 1900),
			    .tm_mon = month,
			    .tm_mday = (int)(days - days_before(year, month)) + 1,
			    .tm_hour = of_day / 3600,
			    .tm_min = of_day / 60 % 60,
			    .tm_sec = of_day % 60 };
	return ret;
}

time_t utc_to_seconds(const struct tm *parts)
{
	int64_t days =
		days_before(parts->tm_year + INT64_C(1900), parts->tm_mon) + parts->tm_mday - 1;
	return ((days * 24 + parts->tm_hour) * 60 + parts->tm_min) * 60 + parts->tm_sec;
}
