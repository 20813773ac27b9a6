/* Names the functions of a call tree, and numbers them so that callers can be compared. */
#pragma once

#include "base/string_map.h"
#include "ctf/read/reader.h"

struct tree_function {
	/* Identifies the function. Its clones and split-off parts have the same number. */
	uint32_t number;
	char *name; /* NULL if the trace does not name the function */
};

/* Set the first two members, and zero the rest. */
struct tree_names {
	const struct reader *reader;
	bool keeps_mangling;
	struct map by_symbol; /* each struct tree_function, by its symbol or else its address */
	struct string_map numbers; /* by a symbol without the compiler's suffix */
	uint32_t count;
};

/* Returns the function that has `address` in the process of `event`. `names` owns the result. */
const struct tree_function *tree_names_find(struct tree_names *names, const struct event *event,
					    uint64_t address);
void tree_names_destroy(struct tree_names *names);
