#include "analysis/query/time_bound.h"

#include <string.h>

#include "base/memory.h"
#include "base/units.h"
#include "base/utc.h"

static bool parse_clock_time(const char *text, struct moment *moment)
{
	const char *rest = strptime(text, "%Y-%m-%d", &moment->parts);
	moment->kind = rest ? MOMENT_DATE : MOMENT_TIME;
	rest = strptime(rest ? rest + (*rest == 'T') : text, " %H:%M", &moment->parts);
	if (rest && *rest == ':')
		rest = strptime(rest, ":%S", &moment->parts);
	if (!rest)
		return false;
	uint64_t place = NS_PER_S;
	for (rest += *rest == '.'; *rest >= '0' && *rest <= '9' && place > 1; rest++)
		moment->ns += (*rest - '0') * (place /= 10);
	moment->is_utc = *rest;
	rest = *rest ? strptime(rest, "%z", &moment->parts) : rest;
	return rest && !*rest;
}

struct error *moment_parse(const char *text, struct moment *ret)
{
	*ret = (struct moment){ .kind = MOMENT_OFFSET };
	if (strchr(text, ':') && parse_clock_time(text, ret))
		return NULL;
	size_t digits = strspn(text, "0123456789");
	bool is_time_ns = digits >= 10 && !text[digits];
	scoped_free char *duration = xasprintf("%s%s", text, is_time_ns ? "ns" : "");
	struct error *err = duration_parse(duration, &ret->ns);
	ret->kind = is_time_ns ? MOMENT_MONOTONIC : MOMENT_OFFSET;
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

int64_t moment_resolve(const struct moment *moment, int64_t first_wall, uint64_t first_time)
{
	if (moment->kind == MOMENT_OFFSET)
		return saturate((__int128)first_wall + moment->ns);
	if (moment->kind == MOMENT_MONOTONIC)
		return saturate((__int128)first_wall - first_time + moment->ns);

	struct tm parts = moment->parts;
	time_t first = first_wall / (int64_t)NS_PER_S;
	if (moment->kind == MOMENT_TIME) {
		struct tm day;
		if (moment->is_utc)
			utc_from_seconds(first + parts.tm_gmtoff, &day);
		else
			localtime_r(&first, &day);
		parts.tm_year = day.tm_year;
		parts.tm_mon = day.tm_mon;
		// Well before the start, it means the next day of a trace that runs past midnight.
		parts.tm_mday = day.tm_mday + (parts.tm_hour + 12 < day.tm_hour);
	}
	parts.tm_isdst = -1;
	time_t seconds = moment->is_utc ? utc_to_seconds(&parts) - moment->parts.tm_gmtoff :
					  mktime(&parts);
	return saturate((__int128)seconds * NS_PER_S + moment->ns);
}
