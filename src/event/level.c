#include "event/level.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/nearest_name.h"
#include "runtime/event/field_type.h"

static const char *const names[LEVEL_LAST + 1] = {
	"emerg",	"alert",      "crit",		"err",		 "warning",
	"notice",	"info",	      "debug_system",	"debug_program", "debug_process",
	"debug_module", "debug_unit", "debug_function", "debug_line",	 "debug",
};

struct error *level_parse(const char *text, int *ret)
{
	static const char *const prefixes[] = { "WEFT_", "TRACE_",
						"LTTNG_UST_TRACEPOINT_LOGLEVEL_" };
	char *end;
	unsigned long number = strtoul(text, &end, 10);
	if (isdigit((unsigned char)*text) && !*end && number <= LEVEL_LAST) {
		*ret = (int)number;
		return NULL;
	}

	struct nearest_name nearest = { .typed = text };
	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (strncasecmp(text, prefixes[i], strlen(prefixes[i])) == 0)
			nearest.typed = text + strlen(prefixes[i]);
	for (int level = 0; level <= LEVEL_LAST; level++) {
		if (strcasecmp(nearest.typed, names[level]) == 0) {
			*ret = level;
			return NULL;
		}
		nearest_consider(&nearest, names[level]);
	}
	return nearest_advise(
		&nearest, error_usage("'%s' is not a level", text),
		"use emerg, alert, crit, err, warning, notice, info, debug, or 0 to 14");
}

const char *level_name(int level)
{
	return level >= 0 && level <= LEVEL_LAST ? names[level] : "any";
}
