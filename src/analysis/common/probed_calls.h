/* The calls that return probes recorded. An exit's time less its duration is its entry's. */
#pragma once

#include "ctf/read/reader.h"

enum { CALL_FUNCTION_FIELD, CALL_CALLER_FIELD };

/* Whether its first fields are a function's address and the one that it returns to. */
bool type_is_call(const struct event_type *type);

/* The same for both halves of one call. */
uint64_t call_key(const struct event *event);

/* The same for a span, whose id is unique for its user in a run directory. A process has one of
 * each.
 */
static inline uint64_t span_key(const struct event *event)
{
	return event->values[0].number ^ (uint64_t)event->pid << 42 ^
	       event->pid_ns * UINT64_C(0x9e3779b97f4a7c15);
}

/* The entries that have no exit in the traces. */
struct unreturned {
	struct map entries;	/* by call_key() */
	bool may_have_returned; /* in a loss, a pause or a part that is not being read */
};

/* Reads the traces through, if they have such calls, and finds the entries between two times. */
void calls_find_unreturned(const struct reader *reader, int64_t begin, int64_t end,
			   struct unreturned *ret);
