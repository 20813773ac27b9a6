/*
 * A schema is a trace's metadata compiled for decoding: the layouts of its packets and events, what
 * their times mean, and what the trace says of itself. It is built from a `struct trace_class`, so
 * it does not depend on the language of the metadata. How far hostile metadata can expand is
 * bounded.
 */
#pragma once

#include "base/map.h"
#include "ctf/read/classes/trace_class.h"
#include "ctf/read/layout.h"
#include "ctf/sidecar/pauses.h"
#include "ctf/sidecar/thread_names.h"

/* The layout of a header or a context, and where the fields that have roles are in it. */
struct scope_layout {
	struct layout layout;
	int roles[ROLE_COUNT];	  /* the index of each role's value, or -1 */
	uint8_t bits[ROLE_COUNT]; /* the width of each role's field, or 0 */
};

/* The layout of the rest of an event's header, if the header's tag is from `low` to `high`. */
struct header_option {
	uint64_t low;
	uint64_t high;
	struct scope_layout part;
};

/* The scope from which one of an event's joined contexts is read, and its index there. */
struct context_origin {
	enum ctf_scope scope;
	size_t index;
};

/*
 * A context or a field that is mapped to the header's clock. The next event's time counts on from
 * it.
 */
struct clock_field {
	enum ctf_scope scope;
	uint32_t index;
	unsigned bits;
};

/* An event class, compiled for decoding. */
struct event_schema {
	struct event_type type; /* its fields are the payload's */
	struct layout context;
	struct layout payload;
	size_t index; /* its place in reader_types() */
	/*
	 * Used only if the stream joins contexts. It lists the fields of the stream's event
	 * context, of `context` and of the packet's context, and has no steps. `origins` has an
	 * entry for each field.
	 */
	struct scope_layout joined;
	struct context_origin *origins;
	struct clock_field *clock_fields;
	size_t clock_field_count;
};

/*
 * The form that most events have, and for which the decoder has a fast path: whole bytes with no
 * padding, a header that is one word of an id and the clock's low bits, and contexts that are all
 * numbers.
 */
struct packed_form {
	uint64_t id_mask; /* the bits of the header's word that hold the id */
	uint64_t id_end;  /* ids below this have the short header; 0 if no event is packed */
	uint64_t time_mask;
	unsigned time_at; /* the bit of the header's word at which the time begins */
	uint64_t header_bits;
	uint64_t bits;			    /* of the header and the contexts together */
	bool has_only_ids;		    /* the contexts are just a 32-bit vpid and vtid */
	const struct event_schema **events; /* by id; NULL for an event that is not packed */
	size_t event_count;		    /* at most `id_end` */
};

/* A stream class, compiled for decoding. */
struct stream_schema {
	struct scope_layout packet_context;
	struct scope_layout header; /* of an event, up to the variant if there are `options` */
	int tag;		    /* the index of the header's value that selects an option */
	struct header_option *options;
	size_t option_count;
	/*
	 * The event header's class if `header` and `options` cannot describe it, and otherwise
	 * NULL.
	 */
	const struct field_class *walked_header;
	struct packed_form packed;
	struct scope_layout context; /* that each of its events has */
	bool joins_contexts; /* its packets or some of its events have contexts of their own */
	struct map events;   /* each `struct event_schema`, by id */
	uint64_t default_id; /* of an event whose header has no id */

	char *header_clock;  /* the name of the clock in its events' headers, or NULL */
	uint64_t frequency;  /* of its clock */
	int64_t epoch_shift; /* what its clock's offset adds to the schema's `epoch_offset` */
};

struct schema {
	struct scope_layout packet_header;
	struct map streams; /* each `struct stream_schema`, by id */
	struct event_schema **events;
	size_t event_count;
	uint64_t default_stream_id; /* of a packet whose header has no stream id */
	size_t values_max;	    /* the most values that any payload has */
	size_t scope_values_max;    /* the most values that any other layout has */
	/*
	 * Only traces of one identity can hold copies of each other's events. It is 0 for all of
	 * Weft's traces, and otherwise a hash of the trace's UUID, which the merge adds to each
	 * tied event's hash.
	 */
	uint64_t identity;
	bool is_from_weft;	     /* Weft wrote the trace */
	bool lists_thread_ends;	     /* its sidecar file of threads says when they ended */
	bool has_exact_packet_times; /* no event lies outside the times of its packet */
	bool is_kernel;
	int64_t pid;		    /* if the trace is of only one process, its id; otherwise -1 */
	struct trace_class classes; /* is kept only if `has_nested` */
	bool has_nested;	    /* some layout or header borrows from `classes` */
	char *recording;	    /* the traces of one recording have the same text here */
	char *kernel_release;	    /* or "" */

	struct name_scope names; /* which names of threads and code apply to its events */
	char *clock_uuid;	 /* of its first clock, or "" */
	int64_t epoch_offset;	 /* nanoseconds from 1970 to the zero of its first clock */
	struct pauses pauses;	 /* of its recording; the reader adds them */
};

/*
 * Builds a schema from the metadata file in a directory. It must be destroyed after a failure too.
 */
struct error *schema_load(struct schema *schema, const char *directory);
/*
 * Builds a schema from the contents of a metadata file, which this overwrites. The schema must be
 * destroyed after a failure too.
 */
struct error *schema_parse(struct schema *schema, struct text *metadata);

/*
 * Moves into `schema` the event classes that `later`, a later version of the same metadata, has
 * added. It works only for Weft's in-memory traces, which have one stream class.
 */
void schema_extend(struct schema *schema, struct schema *later);
void schema_destroy(struct schema *schema);
