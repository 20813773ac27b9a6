/*
 * Matches the entries and exits of the function calls that return probes recorded, and of spans. A
 * probed call has no id, but its exit's time less its duration is exactly its entry's time.
 */
#pragma once

#include "ctf/read/reader.h"

/* The indexes of a probed call's first fields: the function's address and the return address. */
enum { CALL_FUNCTION_FIELD, CALL_CALLER_FIELD };

/*
 * Returns whether `type` is a probed call's event, whose first two fields are the function's
 * address and the return address.
 */
bool type_is_call(const struct event_type *type);

/*
 * Returns whether `type` is that of a probe in a program or a library. Such a type can be in the
 * kernel's trace or in a user's.
 */
bool type_is_user_probe(const struct event_type *type);

/* Returns a hash that is equal for the entry and the exit of one probed call. */
uint64_t call_key(const struct event *event);

/*
 * Returns a hash that is equal for the entry and the exit of one span. A span's id is unique only
 * among one user's processes in one run directory, so the hash also covers the process.
 */
static inline uint64_t span_key(const struct event *event)
{
	return event->values[0].number ^ (uint64_t)event->pid << 42 ^
	       event->pid_ns * UINT64_C(0x9e3779b97f4a7c15);
}

/* The probed calls whose entries are in the traces, and whose exits are not. */
struct unreturned_calls {
	struct map entries; /* the calls, as a set of their call_key() values */
	/*
	 * True if the calls may have returned unseen, because the traces have a loss or a pause, or
	 * a part of the recording is not being read.
	 */
	bool may_have_returned;
};

/*
 * Finds the probed calls that began between the wall times `begin` and `end`, and have no exit. If
 * the traces have return probes, this reads them an extra time, without moving `reader`. The caller
 * destroys `ret->entries`.
 */
void calls_find_unreturned(const struct reader *reader, int64_t begin, int64_t end,
			   struct unreturned_calls *ret);
