/* Finds the exit type of a pair's entry by name, in a time that does not grow with the types. */
#pragma once

#include "base/string_map.h"
#include "ctf/read/reader.h"

/* An index of one reader's exit types. A zeroed index is empty, and fills itself as it is used. */
struct exit_types {
	struct string_map by_name;
	size_t type_count; /* how many of the reader's types have been looked at */
};

/* Returns the reader's first type that has the name of the exit of `entry`, or NULL. */
const struct event_type *exit_types_find(struct exit_types *exits, const struct reader *reader,
					 const struct event_type *entry);
void exit_types_destroy(struct exit_types *exits);
