/* The calls that return probes recorded. An exit's time less its duration is its entry's. */
#pragma once

#include "ctf/reader.h"

enum { CALL_FUNCTION_FIELD, CALL_CALLER_FIELD };

/* Whether its first fields are a function's address and the one that it returns to. */
bool type_is_call(const struct event_type *type);

/* The same for both halves of one call. */
uint64_t call_key(const struct event *event);

/* Reads the traces through, if they have such calls, and maps the keys of the entries between two
 * times that have no exit. */
void calls_find_unreturned(const struct reader *reader, int64_t begin, int64_t end,
			   struct map *ret);
