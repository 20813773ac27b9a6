/* What reader.c, merge.c and feed.c share. */
#pragma once

#include "ctf/read/reader.h"

struct trace {
	struct schema schema;
	dev_t device;
	ino_t inode;
};

struct stream_reader {
	struct decoder decoder;
	bool is_ready; /* its decoder has an event */

	size_t rank; /* settles ties, so that the order is the same each time */
};

struct reader {
	struct decoder_shared shared;
	progress_handler *on_progress;
	damage_handler *on_damage;
	void *argument;
	struct trace **traces;
	size_t trace_count;
	const struct event_type **types;
	size_t type_count;
	struct thread_names threads;
	struct code_names code_names;
	struct pauses pauses, kernel_pauses;
	char **directories;
	size_t directory_count;

	struct stream_reader **heap;
	size_t source_count;
	size_t live_count; /* the sources that have not ended, which are at the front */
	bool started;
	bool has_skipped;
	bool holds_first;	 /* the first source's event has been given out */
	struct decoder *running; /* that source's, if it was no loss */
	int64_t horizon;	 /* the earliest time of the other sources */
	struct map ties;	 /* the events at tie_time, which other traces may repeat */
	int64_t tie_time;

	bool is_unfinished;
	bool is_damaged;
	uint64_t events_due; /* by the recorders' accounts */
	uint64_t events_read;
};

/* The damage_handler for its decoders. */
void reader_note_damage(void *argument, struct error *damage);
/* Gives indexes to the types of a schema, from this one on. */
void reader_add_types(struct reader *reader, const struct schema *schema, size_t first);
struct stream_reader *reader_add_source(struct reader *reader, const struct schema *schema,
					struct packet_source *packets);
