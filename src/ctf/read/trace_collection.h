/*
 * The traces that one reader has opened, with all that is known of them besides their events: their
 * schemas, their event types, and what their sidecar files say.
 */
#pragma once

#include "ctf/read/decoder.h"
#include "ctf/sidecar/account.h"
#include "ctf/sidecar/code_names.h"

struct stream_file {
	char *path;
	off_t size; /* the size in bytes when the file was found */
};

/* One CTF trace: a metadata file and the streams beside it, or the same in memory. */
struct opened_trace {
	struct schema schema;
	/* Whether the metadata could be read. If not, the trace has no streams and no types. */
	bool is_usable;
	struct stream_file *streams; /* the streams' files; a trace in memory has none */
	size_t stream_count;
	/*
	 * The totals and times of the chunk, snapshot or recording that holds the trace, or zeros
	 * if it has no account.
	 */
	struct part_account account;
	dev_t device; /* `device` and `inode` identify the metadata file */
	ino_t inode;
};

/* A zeroed collection is empty. */
struct trace_collection {
	struct opened_trace **traces; /* the traces, in the order in which they were added */
	size_t trace_count;
	const struct event_type **types; /* all the traces' event types, by `type_index` */
	size_t type_count;
	struct thread_names thread_names;
	struct code_names code_names;
	struct pauses pauses;	  /* the pauses of all the recordings together */
	uint64_t recorded_events; /* how many events the accounts say that the traces hold */
	bool is_unfinished;	  /* whether some recorder has not written its account */
};

/*
 * Adds the traces in and below a directory, except those that the collection has already. One bad
 * trace must not hide the others, so an error is returned only if the directory has no usable
 * trace. Otherwise `on_damage` gets each error, with `argument`.
 */
struct error *trace_collection_search(struct trace_collection *collection, const char *directory,
				      damage_handler *on_damage, void *argument);
/* Returns whether the collection has the trace whose metadata is directly in this directory. */
bool trace_collection_has(const struct trace_collection *collection, const char *directory);
/* Adds a trace in memory, from the TSDL text that its metadata has so far. */
struct error *trace_collection_add_growing(struct trace_collection *collection,
					   const char *metadata, struct opened_trace **ret);
/* Adds whole declarations to a trace in memory, as schema_extend() does, and numbers its types. */
struct error *trace_collection_extend(struct trace_collection *collection,
				      struct opened_trace *trace, const char *declarations);
void trace_collection_destroy(struct trace_collection *collection);

/*
 * Returns the name of the directory, within the current one, that holds the recording which Weft
 * wrote last. The caller frees the name. Returns NULL if there is no recording.
 */
char *recording_find_newest(void);
