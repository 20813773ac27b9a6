#include "ctf/read/classes/trace_class.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ctf/common/format.h"

void *trace_class_keep(struct trace_class *trace, void *memory)
{
	return *array_push(trace->allocations, trace->allocation_count) = memory;
}

void trace_class_destroy(struct trace_class *trace)
{
	for (size_t i = 0; i < trace->allocation_count; i++)
		free(trace->allocations[i]);
	free(trace->allocations);
	free(trace->environment);
	free(trace->clocks);
	free(trace->streams);
	free(trace->events);
	free(trace->named);
	*trace = (struct trace_class){ 0 };
}

/* If a key is repeated, its last value counts. */
static const struct environment_entry *find_entry(const struct trace_class *trace, const char *key)
{
	for (size_t i = trace->environment_count; i-- > 0;)
		if (strcmp(trace->environment[i].key, key) == 0)
			return &trace->environment[i];
	return NULL;
}

uint64_t environment_number(const struct trace_class *trace, const char *key, uint64_t otherwise)
{
	const struct environment_entry *entry = find_entry(trace, key);
	return entry && !entry->text ? entry->number : otherwise;
}

const char *environment_text(const struct trace_class *trace, const char *key)
{
	const struct environment_entry *entry = find_entry(trace, key);
	return entry && entry->text ? entry->text : "";
}

struct error *environment_check_format(const struct trace_class *trace)
{
	uint64_t version = environment_number(trace, "weft_format", 0);
	if (version <= TRACE_FORMAT_VERSION)
		return NULL;
	return error_new("it has format %" PRIu64 ", and this weft reads up to %d; upgrade weft",
			 version, TRACE_FORMAT_VERSION);
}
