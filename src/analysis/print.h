/* An event as one line, for people or as JSON. */
#pragma once

#include <time.h>

#include "ctf/reader.h"

/* Set the first two members, and zero the rest. */
struct printer {
	bool json;
	bool colour;

	bool has_previous;
	int64_t previous;
	time_t second; /* that stamp shows */
	char stamp[40];
};

/* wall_time is in nanoseconds since 1970. thread may be NULL. */
void print_event(struct printer *printer, struct text *out, const struct event *event,
		 int64_t wall_time, const struct thread_name *thread);
