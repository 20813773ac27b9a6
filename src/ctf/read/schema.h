/* What a trace's metadata says: how to read its packets and events, and what their times mean. */
#pragma once

#include "base/map.h"
#include "ctf/read/classes/trace_class.h"
#include "ctf/read/layout.h"
#include "ctf/sidecar/pauses.h"
#include "ctf/sidecar/thread_names.h"

struct scope_layout {
	struct layout layout;
	int roles[ROLE_COUNT]; /* indexes of values, or -1 */
	uint8_t bits[ROLE_COUNT];
};

/* The rest of an event's header, for tags from low to high. */
struct header_option {
	uint64_t low;
	uint64_t high;
	struct scope_layout part;
};

/* Where a value that is shown as a context was read. */
struct context_origin {
	enum ctf_scope scope;
	size_t index;
};

/* A context or a field that is mapped to the header's clock. The next event counts on from it. */
struct clock_field {
	enum ctf_scope scope;
	uint32_t index;
	unsigned bits;
};

struct event_schema {
	struct event_type type; /* its fields are the payload's */
	struct layout context;
	struct layout payload;
	size_t index; /* among the event classes of its reader */
	/*
	 * If its stream joins contexts: the fields of the stream's event context, of its own and of
	 * the packet's, as one list without steps. `origins` has an entry for each.
	 */
	struct scope_layout joined;
	struct context_origin *origins;
	struct clock_field *clock_fields;
	size_t clock_field_count;
};

/*
 * What most events are like, and the decoder has a quick way for: whole bytes with no padding, a
 * header that is one word of an id and the clock's low bits, and contexts that are all numbers.
 */
struct packed_form {
	uint64_t id_mask;
	uint64_t id_end; /* 0 if no event of the stream is so */
	uint64_t time_mask;
	unsigned time_at;
	uint64_t header_bits;
	uint64_t bits;			    /* with the contexts */
	bool has_only_ids;		    /* the contexts are a 32-bit vpid and vtid */
	const struct event_schema **events; /* by id, or NULL */
	size_t event_count;		    /* at most id_end */
};

struct stream_schema {
	struct scope_layout packet_context;
	struct scope_layout header;
	int tag; /* the index of the header's value that picks an option */
	struct header_option *options;
	size_t option_count;
	const struct field_class
		*walked_header; /* if the header has no form that options describe */
	struct packed_form packed;
	struct scope_layout context;
	bool joins_contexts; /* its packets or some of its events have contexts of their own */
	struct map events;
	uint64_t default_id; /* of an event whose header has none */

	char *header_clock;  /* as in `struct layout_step`, for the times in its events' headers */
	uint64_t frequency;  /* of its clock */
	int64_t epoch_shift; /* what its clock's offset adds to the schema's */
};

struct schema {
	struct scope_layout packet_header;
	struct map streams;
	struct event_schema **events;
	size_t event_count;
	uint64_t default_stream_id; /* of a packet whose header has none */
	size_t values_max;	    /* that any payload needs */
	size_t scope_values_max;    /* that any other layout needs */
	uint64_t identity; /* only traces of one identity can hold copies of each other's events */
	bool is_wefts;
	bool lists_thread_ends;
	bool has_exact_packet_times; /* no event lies outside the times of its packet */
	bool is_kernel;
	int64_t pid;		    /* of the one process that it is of, or -1 */
	struct trace_class classes; /* empty unless a layout borrows from it */
	bool has_nested;
	char *recording;      /* the traces of one recording have the same text here */
	char *kernel_release; /* or "" */

	struct name_scope names; /* whose names of threads and code apply to its events */
	char *clock_uuid;	 /* these two are of its first clock */
	int64_t epoch_offset;	 /* in nanoseconds */
	struct pauses pauses;	 /* of its recording, which a reader adds */
};

/* Reads the metadata in a directory. The schema must be destroyed after a failure too. */
struct error *schema_load(struct schema *schema, const char *directory);
/* The same from its text. */
struct error *schema_parse(struct schema *schema, struct text *metadata);

/* Moves to a schema the event classes that a later version of its metadata has added. */
void schema_extend(struct schema *schema, struct schema *later);
void schema_destroy(struct schema *schema);
