#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/utc.h"

struct unit {
	const char *name;
	uint64_t scale;
};

static const struct unit size_units[] = {
	{ "", 1 },	{ "k", KIB }, { "K", KIB },   { "KiB", KIB }, { "M", MIB },
	{ "MiB", MIB }, { "G", GIB }, { "GiB", GIB }, { NULL, 0 },
};

static const struct unit duration_units[] = {
	{ "", NS_PER_S },	  { "ns", 1 },	     { "us", 1000 },
	{ "ms", NS_PER_MS },	  { "s", NS_PER_S }, { "m", 60 * NS_PER_S },
	{ "h", 3600 * NS_PER_S }, { NULL, 0 },
};

/*
 * Parses a number and its unit in integer arithmetic, since a double would round a long timestamp.
 */
static bool quantity_parse(const char *text, const struct unit *units, uint64_t *ret)
{
	unsigned __int128 digits = 0;
	uint64_t divisor = 1;
	bool fraction = false;
	if (!isdigit((unsigned char)*text))
		return false;
	// LTTng also takes a size in hexadecimal.
	if (units == size_units && strncasecmp(text, "0x", 2) == 0) {
		char *end;
		digits = strtoull(text, &end, 16);
		text = end;
		fraction = true;
	}
	for (; isdigit((unsigned char)*text) || (*text == '.' && !fraction); text++) {
		if (*text == '.') {
			fraction = true;
			continue;
		}
		digits = digits * 10 + (*text - '0');
		if (digits > UINT64_MAX ||
		    (fraction && __builtin_mul_overflow(divisor, 10, &divisor)))
			return false;
	}
	for (; units->name; units++) {
		if (strcmp(text, units->name) == 0) {
			unsigned __int128 value = digits * units->scale / divisor;
			*ret = (uint64_t)value;
			return value <= INT64_MAX;
		}
	}
	return false;
}

bool number_parse(const char *text, uint64_t *ret)
{
	char *end;
	errno = 0;
	*ret = strtoull(text, &end, 0);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

struct error *size_parse(const char *text, uint64_t *ret)
{
	if (!quantity_parse(text, size_units, ret))
		return error_usage("'%s' is not a size; write a number with k, M or G, such as 4M",
				   text);
	return NULL;
}

struct error *duration_parse(const char *text, uint64_t *ret)
{
	if (!quantity_parse(text, duration_units, ret))
		return error_usage("'%s' is not a duration; write a number with ns, us, ms, s, m "
				   "or h, such as 500ms",
				   text);
	return NULL;
}

static bool number_take(const char **at, uint32_t max, uint32_t *ret)
{
	if (!isdigit((unsigned char)**at))
		return false;
	char *end;
	unsigned long long value = strtoull(*at, &end, 10);
	*at = end;
	*ret = (uint32_t)value;
	return value <= max;
}

struct error *number_list_parse(const char *text, const char *what, uint32_t max, bool ranges,
				struct number_list *numbers)
{
	for (const char *at = text;; at++) {
		uint32_t first;
		if (!number_take(&at, max, &first))
			break;
		uint32_t last = first;
		if (ranges && *at == '-') {
			at++;
			if (!number_take(&at, max, &last) || last < first)
				break;
		}
		for (uint64_t number = first; number <= last; number++)
			if (!number_list_has(numbers, number))
				*array_push(numbers->items, numbers->count) = number;
		if (!*at)
			return NULL;
		if (*at != ',')
			break;
	}
	return error_usage("'%s' is not a list of %ss; write numbers up to %u, such as %s", text,
			   what, max, ranges ? "0-3,8" : "1200,1204");
}

bool number_list_has(const struct number_list *numbers, uint32_t number)
{
	for (size_t i = 0; i < numbers->count; i++)
		if (numbers->items[i] == number)
			return true;
	return false;
}

struct formatted size_format(uint64_t bytes)
{
	static const char *const names[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t unit = 0;
	double value = (double)bytes;
	for (; value >= 1024 && unit + 1 < COUNT_OF(names); unit++)
		value /= 1024;
	struct formatted out;
	bool whole = bytes % (UINT64_C(1) << 10 * unit) == 0;
	snprintf(out.text, sizeof(out.text), "%.*f %s", whole ? 0 : 1, value, names[unit]);
	return out;
}

struct formatted duration_format(double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;
	for (; (ns >= 999.5 || ns <= -999.5) && unit + 1 < COUNT_OF(units); unit++)
		ns /= 1000;
	struct formatted out;
	snprintf(out.text, sizeof(out.text), ns >= 100 || ns <= -100 ? "%.0f %s" : "%.3g %s", ns,
		 units[unit]);
	return out;
}

struct formatted count_format(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct formatted out = { 0 };
	for (int i = 0, at = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			out.text[at++] = ',';
		out.text[at++] = digits[i];
	}
	return out;
}

struct formatted date_format(const char *format)
{
	struct formatted date = { "" };
	struct tm local;
	time_t now = time(NULL);
	localtime_r(&now, &local);
	if (strstr(format, "%z")) {
		// A time that states its distance from UTC must not include a zone's leap seconds.
		long offset = local.tm_gmtoff;
		utc_from_seconds(now + offset, &local)->tm_gmtoff = offset;
	}
	strftime(date.text, sizeof(date.text), format, &local);
	return date;
}
