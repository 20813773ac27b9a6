/* An event as one line, for people or as JSON. */
#pragma once

#include <time.h>

#include "analysis/stacks.h"
#include "ctf/reader.h"

/* Set the first members, and zero the rest. */
struct printer {
	const struct reader *reader;
	const struct map *unreturned; /* by call_key(), or NULL */
	bool json;
	bool colour;
	struct stack_reader stacks;

	bool has_previous;
	int64_t previous;
	time_t second; /* that stamp shows */
	char stamp[40];
};

struct capture {
	const char *expression;
	enum { CAPTURED, CAPTURE_UNAVAILABLE, CAPTURE_TOO_LARGE } state;
	struct field field;
	struct value value;
};

/* An event that a trigger fired on. If it has captures, they take the place of its fields. */
struct hit {
	const char *trigger;
	const struct capture *captures;
	size_t capture_count;
};

/* The event is the reader's latest. hit may be NULL. */
void print_event(struct printer *printer, struct text *out, const struct event *event,
		 const struct hit *hit);
