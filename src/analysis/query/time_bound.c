#include "analysis/query/time_bound.h"

#include <string.h>

#include "base/memory.h"
#include "base/units.h"
#include "base/utc.h"

static bool parse_clock_time(const char *text, struct time_bound *bound)
{
	const char *rest = strptime(text, "%Y-%m-%d", &bound->parts);
	bound->kind = rest ? TIME_BOUND_DATE : TIME_BOUND_TIME;
	rest = strptime(rest ? rest + (*rest == 'T') : text, " %H:%M", &bound->parts);
	if (rest && *rest == ':')
		rest = strptime(rest, ":%S", &bound->parts);
	if (!rest)
		return false;
	uint64_t digit_ns = NS_PER_S;
	for (rest += *rest == '.'; *rest >= '0' && *rest <= '9' && digit_ns > 1; rest++)
		bound->ns += (*rest - '0') * (digit_ns /= 10);
	bound->is_utc = *rest;
	rest = *rest ? strptime(rest, "%z", &bound->parts) : rest;
	return rest && !*rest;
}

struct error *time_bound_parse(const char *text, struct time_bound *ret)
{
	*ret = (struct time_bound){ .kind = TIME_BOUND_OFFSET };
	if (strchr(text, ':') && parse_clock_time(text, ret))
		return NULL;
	size_t digits = strspn(text, "0123456789");
	bool is_time_ns = digits >= 10 && !text[digits];
	scoped_free char *duration = xasprintf("%s%s", text, is_time_ns ? "ns" : "");
	struct error *err = duration_parse(duration, &ret->ns);
	ret->kind = is_time_ns ? TIME_BOUND_MONOTONIC : TIME_BOUND_OFFSET;
	if (!err)
		return NULL;
	error_destroy(err);
	return error_usage("'%s' is not a time; write an offset (1.5s), a time of day "
			   "(14:03:07.25), a date and time (2026-03-01T14:03:07Z) or a time_ns",
			   text);
}

static int64_t saturate(__int128 ns)
{
	return ns > INT64_MAX ? INT64_MAX : ns < INT64_MIN ? INT64_MIN : (int64_t)ns;
}

int64_t time_bound_resolve(const struct time_bound *bound, int64_t first_wall, uint64_t first_time)
{
	if (bound->kind == TIME_BOUND_OFFSET)
		return saturate((__int128)first_wall + bound->ns);
	if (bound->kind == TIME_BOUND_MONOTONIC)
		return saturate((__int128)first_wall - first_time + bound->ns);

	struct tm parts = bound->parts;
	time_t first = first_wall / (int64_t)NS_PER_S;
	if (bound->kind == TIME_BOUND_TIME) {
		struct tm day;
		if (bound->is_utc)
			utc_from_seconds(first + parts.tm_gmtoff, &day);
		else
			localtime_r(&first, &day);
		parts.tm_year = day.tm_year;
		parts.tm_mon = day.tm_mon;
		// A time of day that is well before the first event's means the next day, for a
		// trace that runs past midnight.
		parts.tm_mday = day.tm_mday + (parts.tm_hour + 12 < day.tm_hour);
	}
	parts.tm_isdst = -1;
	time_t seconds = bound->is_utc ? utc_to_seconds(&parts) - bound->parts.tm_gmtoff :
					 mktime(&parts);
	return saturate((__int128)seconds * NS_PER_S + bound->ns);
}
