/*
 * All that a trace's metadata declares, whichever language it was written in: the environment, and
 * the classes of clocks, streams and events. A front end fills in a `struct trace_class`, and
 * ctf/read/schema.h compiles it into the form that a decoder uses.
 *
 * A string that the metadata lacks is "", and the field class of a scope that it lacks is NULL.
 */
#pragma once

#include "base/error.h"
#include "ctf/read/classes/field_class.h"

/* One of the facts that a tracer states about a trace, such as its host's name. */
struct environment_entry {
	const char *key;
	const char *text; /* NULL if the value is `number` */
	uint64_t number;
};

struct clock_class {
	const char *name;
	const char *uuid;
	uint64_t frequency; /* the clock's cycles in a second; never 0 */
	/*
	 * The nanoseconds from 1970 to the clock's zero. A negative offset is stored in two's
	 * complement.
	 */
	uint64_t epoch_offset;
};

struct stream_class {
	uint64_t id;
	const struct field_class *packet_context;
	const struct field_class *event_header;
	const struct field_class *event_context;
};

struct event_class {
	const char *name;
	uint64_t id; /* the event's id, which is unique within its stream class */
	uint64_t stream_id;
	uint64_t level;	 /* the log level, as LTTng numbers them */
	const char *uri; /* the attribute "model.emf.uri", in which Weft says more of the event */
	const struct field_class *context;
	const struct field_class *payload;
};

/* A field class that the metadata has named, so that later declarations can use it. */
struct named_class {
	const char *name;
	const struct field_class *class;
};

/* A zeroed trace class is empty. */
struct trace_class {
	const char *uuid;
	/*
	 * The byte order of numbers whose class states none. Any value but ORDER_BIG means
	 * little-endian.
	 */
	enum byte_order byte_order;
	const struct field_class *packet_header;
	struct environment_entry *environment;
	size_t environment_count;
	struct clock_class *clocks;
	size_t clock_count;
	struct stream_class *streams;
	size_t stream_count;
	struct event_class *events;
	size_t event_count;
	struct named_class *named; /* the names that are in scope, with the innermost last */
	size_t named_count;
	void **allocations; /* the field classes and strings that all the above point to */
	size_t allocation_count;
};

/* Gives a trace class some allocated memory to free when it is destroyed. Returns `memory`. */
void *trace_class_keep(struct trace_class *trace, void *memory);
/* Frees all that a trace class holds, and leaves it empty. */
void trace_class_destroy(struct trace_class *trace);

/* Returns the number that the environment has under a key, or `otherwise` if it has none. */
uint64_t environment_number(const struct trace_class *trace, const char *key, uint64_t otherwise);
/* Returns the text that the environment has under a key, or "" if it has none. */
const char *environment_text(const struct trace_class *trace, const char *key);
/*
 * Returns an error if the environment says that a newer Weft wrote the trace, in a format that this
 * one cannot read. A front end calls this as soon as it has filled in the environment.
 */
struct error *environment_check_format(const struct trace_class *trace);
