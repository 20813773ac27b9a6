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
	int roles[ROLE_COUNT];	  /* for each role, the index of its value in `layout`, or -1 */
	uint8_t bits[ROLE_COUNT]; /* the width of each role's field, or 0 */
};

/*
 * One option of the variant that ends an event's header. `part` is the layout of the rest of the
 * header if the variant's tag is from `low` to `high`, inclusive.
 */
struct header_option {
	uint64_t low;
	uint64_t high;
	struct scope_layout part;
};

/*
 * Where the value of one of an event's joined contexts comes from: a scope, and an index among that
 * scope's values. See `joined` in `struct event_schema`.
 */
struct context_origin {
	enum ctf_scope scope;
	size_t index;
};

/*
 * A context or a payload field that holds a value of the same clock as the event's header. Reading
 * the field advances the clock, so the next event's time counts on from that value.
 */
struct clock_field {
	enum ctf_scope scope;
	uint32_t index;
	unsigned bits;
};

/* An event class, compiled for decoding. */
struct event_schema {
	struct event_type type; /* the event's type, which borrows the fields of `payload` */
	struct layout context;
	struct layout payload;
	size_t index; /* the index of `type` in reader_types() */
	/*
	 * All the event's contexts as one list of fields, with no steps: those of the stream's
	 * event context, of `context` and of the packet's context. `origins` has an entry for each
	 * field. Both are used only if the stream class has `joins_contexts`.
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
	uint64_t id_end;  /* only ids below this fit the one-word header; 0 if no event is packed */
	uint64_t time_mask; /* the bits of the clock that the header holds */
	unsigned time_at;   /* the bit of the header's word at which the time begins */
	uint64_t header_bits;
	uint64_t bits;	   /* the size in bits of the header and the contexts together */
	bool has_only_ids; /* whether the contexts are just a 32-bit vpid and vtid */
	/* The event classes by id, with NULL for one that is not packed. */
	const struct event_schema **events;
	size_t event_count; /* the length of `events`, which is at most `id_end` */
};

/* A stream class, compiled for decoding. */
struct stream_schema {
	struct scope_layout packet_context;
	/*
	 * The layout of an event's header. If there are `options`, they describe the variant that
	 * ends the header, and this describes only what precedes the variant.
	 */
	struct scope_layout header;
	int tag; /* the index of the header's value that selects an option */
	struct header_option *options;
	size_t option_count;
	/*
	 * The event header's class if `header` and `options` cannot describe it, and otherwise
	 * NULL. The decoder then reads each header with nested_read_header().
	 */
	const struct field_class *walked_header;
	struct packed_form packed;
	struct scope_layout context; /* the contexts that every event of the stream has */
	/*
	 * Whether the packets or some event classes have further contexts. If so, the decoder shows
	 * each event's contexts as one list: `joined` in `struct event_schema`.
	 */
	bool joins_contexts;
	struct map events;   /* each `struct event_schema`, by id */
	uint64_t default_id; /* the id to assume for an event whose header has none */

	char *header_clock; /* the name of the clock in the events' headers, or NULL */
	uint64_t frequency; /* the frequency of the stream's clock, in cycles a second */
	/*
	 * The nanoseconds to add to the schema's `epoch_offset` to get the offset of this stream's
	 * clock.
	 */
	int64_t epoch_shift;
};

struct schema {
	struct scope_layout packet_header;
	struct map streams; /* each `struct stream_schema`, by id */
	struct event_schema **events;
	size_t event_count;
	/* The id to assume for a packet whose header has no stream id. */
	uint64_t default_stream_id;
	size_t values_max;	 /* the most values that any payload has */
	size_t scope_values_max; /* the most values that any other layout has */
	/*
	 * The merge drops an event as a repeat only between traces that have the same identity, by
	 * adding this number to each event's hash. The identity is 0 for all of Weft's traces. For
	 * any other trace it is a hash of the trace's UUID, or is unique if the trace has no UUID.
	 */
	uint64_t identity;
	bool is_from_weft;	/* whether Weft wrote the trace */
	bool lists_thread_ends; /* whether the sidecar file "threads" says when threads ended */
	/* Whether every event lies within its packet's times, so that a seek may skip packets. */
	bool has_exact_packet_times;
	bool is_kernel;
	int64_t pid; /* if the trace is of only one process, its id; otherwise -1 */
	/*
	 * Whether classes may be added while the schema has decoders. If so, `values_max` and
	 * `scope_values_max` are fixed limits, because a decoder gets its room for values only
	 * once.
	 */
	bool is_growing;
	struct trace_class classes; /* the parsed metadata; empty unless `has_nested` or growing */
	bool has_nested;	    /* whether some layout or header borrows from `classes` */
	char *recording;	    /* a text that is the same in all the traces of one recording */
	char *kernel_release;	    /* the traced kernel's release, or "" */

	struct name_scope names; /* which names of threads and code apply to the trace's events */
	char *clock_uuid;	 /* the UUID of the trace's first clock, or "" */
	int64_t epoch_offset;	 /* nanoseconds from 1970 to the zero of the first clock */
	/* The recording's pauses, which trace_collection.c adds from the sidecar file. */
	struct pauses pauses;
};

/*
 * Builds a schema from the metadata file in a directory. The schema must be destroyed after a
 * failure too.
 */
struct error *schema_load(struct schema *schema, const char *directory);
/*
 * Builds a schema from the contents of a metadata file, which this overwrites. The schema must be
 * destroyed after a failure too.
 */
struct error *schema_parse(struct schema *schema, struct text *metadata);

/*
 * Builds a schema from TSDL text to which schema_extend() may add. The schema must be destroyed
 * after a failure too.
 */
struct error *schema_parse_growing(struct schema *schema, const char *metadata);
/*
 * Adds the stream and event classes of whole TSDL declarations to a growing schema, in a time that
 * does not depend on how many it has. A class that cannot be used is left out, and the first such
 * error is returned. The schema and its decoders remain usable.
 */
struct error *schema_extend(struct schema *schema, const char *declarations);
void schema_destroy(struct schema *schema);

/* Returns whether every event of the trace says which thread wrote it. */
bool schema_has_thread_ids(const struct schema *schema);
