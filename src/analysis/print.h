/* An event as one line, for people or as JSON. */
#pragma once

#include <time.h>

#include "analysis/stacks.h"
#include "ctf/reader.h"

/* Set the first members, and zero the rest. */
struct printer {
	const struct reader *reader;
	const struct map *unreturned; /* by call_key() */
	bool json;
	bool colour;
	struct stack_reader stacks;

	bool has_previous;
	int64_t previous;
	time_t second; /* that stamp shows */
	char stamp[40];
};

/* The event is the reader's latest. */
void print_event(struct printer *printer, struct text *out, const struct event *event);
