/* An event as one line, for people or as JSON. */
#pragma once

#include <time.h>

#include "analysis/profile/named_stacks.h"
#include "base/document.h"
#include "ctf/read/reader.h"

/* Set the first members, and zero the rest. */
struct printer {
	const struct reader *reader;
	const struct unreturned *unreturned; /* or NULL */
	bool json;
	bool colour;
	struct stack_reader stacks;

	bool has_previous;
	int64_t previous;
	uint64_t second; /* when the one that stamp shows began */
	char stamp[32];
	size_t stamp_length;
	struct line_form *forms; /* by type */
	size_t form_count;
	struct cached_origin *origins;
};

void printer_destroy(struct printer *printer);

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

/* The local time of day or, for JSON, the date and time in UTC. */
void printer_put_time(struct printer *printer, struct text *out, int64_t wall_time);
/* " NAME=VALUE" for each field and context that a line of text has. */
void print_fields(struct printer *printer, struct text *out, const struct event *event);
/* hit may be NULL. */
void print_event(struct printer *printer, struct text *out, const struct event *event,
		 const struct hit *hit);
/* Adds the members by which a JSON line reports lost events. */
void print_loss_members(struct document *document, uint64_t count, uint64_t cause);

char *printer_name_code(const struct printer *printer, const struct event *event, int field);
