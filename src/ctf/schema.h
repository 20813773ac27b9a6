/* What a trace's metadata says: how to read its packets and events, and what their times mean. */
#pragma once

#include "base/map.h"
#include "ctf/layout.h"
#include "ctf/pauses.h"

/* The fields that mean something to a reader, where a layout has them. */
enum role {
	ROLE_MAGIC,
	ROLE_STREAM_ID,
	ROLE_BEGIN,
	ROLE_END,
	ROLE_CONTENT_SIZE,
	ROLE_PACKET_SIZE,
	ROLE_SEQUENCE,
	ROLE_DISCARDED,
	ROLE_CPU,
	ROLE_ID,
	ROLE_TIME,
	ROLE_VPID,
	ROLE_VTID,
	ROLE_COUNT
};

struct part {
	struct layout layout;
	int roles[ROLE_COUNT]; /* indexes of values, or -1 */
	unsigned time_bits;
};

/* The rest of an event's header, for tags from low to high. */
struct header_option {
	uint64_t low;
	uint64_t high;
	struct part part;
};

struct event_class {
	struct event_type type; /* its fields are the payload's */
	struct layout context;
	struct layout payload;
	size_t index; /* among the event classes of its reader */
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
	uint64_t bits;			   /* with the contexts */
	bool has_only_ids;		   /* the contexts are a 32-bit vpid and vtid */
	const struct event_class **events; /* by id, or NULL */
	size_t event_count;		   /* at most id_end */
};

struct stream_class {
	struct part packet_context;
	struct part header;
	int tag; /* the index of the header's value that picks an option */
	struct header_option *options;
	size_t option_count;
	struct packed_form packed;
	struct part context;
	struct map events;
};

struct schema {
	struct part packet_header;
	struct map streams;
	struct event_class **events;
	size_t event_count;
	size_t values_max; /* that any one layout needs */
	bool is_wefts;
	bool is_kernel;
	int64_t pid;		       /* of the one process that it is of, or -1 */
	struct tsdl_document document; /* empty unless a layout borrows from it */
	bool has_nested;

	char *clock_uuid;
	uint64_t frequency;
	int64_t epoch_offset; /* in nanoseconds */
	struct pauses pauses; /* of its recording, which a reader adds */
};

/* Reads the metadata in a folder. The schema must be destroyed after a failure too. */
struct error *schema_load(struct schema *schema, const char *folder);
/* The same from its text. */
struct error *schema_parse(struct schema *schema, struct text *source);

/* Moves to a schema the event classes that a later version of its metadata has added. */
void schema_extend(struct schema *schema, struct schema *later);
void schema_destroy(struct schema *schema);
