/*
 * Prints an event as a line of text for people, or as a line of JSON. In text, a stack's frames
 * follow on lines of their own. Names and strings are escaped, so a trace cannot control a
 * terminal.
 */
#pragma once

#include <time.h>

#include "analysis/profile/named_stacks.h"
#include "base/document.h"
#include "ctf/read/reader.h"

/* The settings and caches for printing. Set the members up to `stacks`, and zero the rest. */
struct printer {
	const struct reader *reader;
	/* The calls to mark as never having returned, or NULL. */
	const struct unreturned_calls *unreturned;
	bool json;
	bool colour;
	struct stack_reader stacks;

	bool has_previous;
	/* The wall time of the previous line of text. Each line shows the time since then. */
	int64_t previous;
	uint64_t second; /* the wall time at which the second in `stamp` began */
	char stamp[32];	 /* the latest printed time as text, up to its decimal point */
	size_t stamp_length;
	struct line_form *forms; /* the parts that all lines of a type share, by `type_index` */
	size_t form_count;
	/* A cache of the text that names a line's CPU and thread. */
	struct cached_origin *origins;
	struct text object; /* room for a JSON object that is printed apart from its line */
};

void printer_destroy(struct printer *printer);

/* The value of an expression that a trigger captured from an event. */
struct capture {
	const char *expression;
	enum { CAPTURED, CAPTURE_UNAVAILABLE, CAPTURE_TOO_LARGE } state;
	struct field field; /* the type of `value` */
	struct field_value value;
};

/*
 * The trigger that fired on an event, for print_event(). Any captures are printed in place of the
 * event's fields.
 */
struct trigger_hit {
	const char *trigger; /* the trigger's name */
	const struct capture *captures;
	size_t capture_count;
};

/*
 * Appends `wall_time` as the local time of day or, if `printer->json` is set, as the date and time
 * in UTC.
 */
void printer_put_time(struct printer *printer, struct text *out, int64_t wall_time);
/* Appends " NAME=VALUE" for each field and context that the event's line of text would show. */
void print_fields(struct printer *printer, struct text *out, const struct event *event);
/*
 * Appends the event's fields from the index `first` up to `end`, as " NAME=VALUE" or as one JSON
 * object. It leaves out the `duration` of an exit.
 */
void print_field_range(struct printer *printer, struct text *out, const struct event *event,
		       size_t first, size_t end);
/* Appends the event's contexts other than stacks, as on its line of text or as one JSON object. */
void print_contexts(struct printer *printer, struct text *out, const struct event *event);
/* Appends an event or a loss, with a newline. `hit` is NULL unless a trigger fired on the event. */
void print_event(struct printer *printer, struct text *out, const struct event *event,
		 const struct trigger_hit *hit);
/*
 * Adds the members "name" and "fields" to an open JSON object, to report `count` events that were
 * lost for `cause`, an enum loss.
 */
void print_loss_members(struct document *document, uint64_t count, uint64_t cause);

/*
 * Names the code address in the event's field at index `field`, as in "main+0x1d", or
 * "libc.so.6+0x2724a" if the function is not known. Returns NULL if the object is not known either.
 * The caller frees the name.
 */
char *printer_name_code(const struct printer *printer, const struct event *event, int field);
