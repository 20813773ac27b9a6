#include "ctf/read/reader.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>

/* Readers of the same traces share these, because the metadata of a whole program is large. */
struct shared_traces {
	struct trace_collection collection;
	size_t reader_count;
};

struct reader {
	struct merge merge;
	struct shared_traces *traces;
	struct strings directories;
	damage_handler *on_damage;
	void *argument;
	bool is_damaged;
	bool has_skipped;
};

static void note_damage(void *argument, struct error *damage)
{
	struct reader *reader = argument;
	reader->is_damaged = true;
	if (reader->on_damage)
		reader->on_damage(reader->argument, damage);
	else
		error_destroy(damage);
}

struct reader *reader_create(damage_handler *on_damage, void *argument)
{
	struct reader *reader = xcalloc(1, sizeof(*reader));
	reader->traces = xcalloc(1, sizeof(*reader->traces));
	reader->traces->reader_count = 1;
	reader->on_damage = on_damage;
	reader->argument = reader->merge.progress_argument = argument;
	reader->merge.shared = (struct decoder_shared){ note_damage, .argument = reader };
	return reader;
}

void reader_destroy(struct reader *reader)
{
	merge_destroy(&reader->merge);
	if (!--reader->traces->reader_count) {
		trace_collection_destroy(&reader->traces->collection);
		free(reader->traces);
	}
	strings_destroy(&reader->directories);
	free(reader);
}

void reader_show_progress(struct reader *reader, progress_handler *on_progress)
{
	reader->merge.on_progress = on_progress;
}

/* Adds the streams of the reader's traces, from the trace at index `first` on. */
static void add_streams(struct reader *reader, size_t first)
{
	const struct trace_collection *collection = &reader->traces->collection;
	for (size_t i = first; i < collection->trace_count; i++) {
		const struct opened_trace *trace = collection->traces[i];
		for (size_t k = 0; k < trace->stream_count; k++)
			merge_add(&reader->merge, &trace->schema,
				  file_source_create(trace->streams[k].path,
						     trace->streams[k].size));
	}
}

struct error *reader_add(struct reader *reader, const char *directory)
{
	struct trace_collection *collection = &reader->traces->collection;
	size_t first = collection->trace_count;
	strings_add(&reader->directories, directory);
	struct error *err = trace_collection_search(collection, directory, note_damage, reader);
	add_streams(reader, first);
	return err;
}

/*
 * Returns whether reading leaves the collection as it is. From other kernel traces, a reader learns
 * the names of threads as it goes. A trace that is still being written gains event types.
 */
static bool can_be_shared(const struct trace_collection *collection)
{
	for (size_t i = 0; i < collection->trace_count; i++) {
		const struct schema *schema = &collection->traces[i]->schema;
		if (!schema->is_from_weft || schema->is_growing ||
		    (schema->is_kernel && !schema_has_thread_ids(schema)))
			return false;
	}
	return !collection->is_unfinished;
}

struct reader *reader_reopen(const struct reader *reader)
{
	struct reader *again = reader_create(NULL, reader->argument);
	reader_show_progress(again, reader->merge.on_progress);
	if (can_be_shared(&reader->traces->collection)) {
		free(again->traces);
		again->traces = reader->traces;
		again->traces->reader_count++;
		add_streams(again, 0);
		return again;
	}
	for (size_t i = 0; i < reader->directories.count; i++)
		error_destroy(reader_add(again, reader->directories.items[i]));
	return again;
}

__attribute__((noinline)) static const struct event *next_unpacked(struct reader *reader)
{
	const struct event *event = merge_next(&reader->merge);
	// A stream that is missing as a whole shows only in the count of events.
	uint64_t read = reader->merge.events_read,
		 recorded = reader->traces->collection.recorded_events;
	if (!event && read < recorded && !reader->is_damaged && !reader->has_skipped)
		note_damage(
			reader,
			error_new("%" PRIu64
				  " recorded events are missing: a file was removed or cut short",
				  recorded - read));
	return event;
}

const struct event *reader_next(struct reader *reader)
{
	const struct event *event = merge_next_packed(&reader->merge);
	return event ? event : next_unpacked(reader);
}

void reader_skip(struct reader *reader, int64_t wall_time)
{
	reader->has_skipped = true;
	merge_skip(&reader->merge, wall_time);
}

const struct trace_collection *reader_collection(const struct reader *reader)
{
	return &reader->traces->collection;
}

const struct event_type *const *reader_types(const struct reader *reader, size_t *ret_count)
{
	*ret_count = reader->traces->collection.type_count;
	return reader->traces->collection.types;
}

const struct pauses *reader_pauses(const struct reader *reader)
{
	return &reader->traces->collection.pauses;
}

bool reader_is_unfinished(const struct reader *reader)
{
	return reader->traces->collection.is_unfinished;
}

bool reader_is_damaged(const struct reader *reader)
{
	return reader->is_damaged;
}

bool reader_has_directory_of(const struct reader *reader, const char *path)
{
	scoped_free char *copy = xstrdup(path);
	return trace_collection_has(&reader->traces->collection, dirname(copy));
}

static inline struct name_scope event_name_scope(const struct event *event)
{
	return event->schema ? event->schema->names : (struct name_scope){ .user = ANY_USER };
}

const struct thread_name *reader_thread_name(const struct reader *reader, const struct event *event)
{
	if (event->tid < 0)
		return NULL;
	return thread_names_find(&reader->traces->collection.thread_names, event_name_scope(event),
				 event->pid_ns, event->tid, event->time);
}

uint64_t reader_thread_end(const struct reader *reader, const struct event *event)
{
	if (event->tid < 0)
		return 0;
	return thread_names_find_end(&reader->traces->collection.thread_names,
				     event_name_scope(event), event->pid_ns, event->tid,
				     event->time);
}

const struct code_name *reader_code_name(const struct reader *reader, const struct event *event,
					 uint64_t address)
{
	return code_names_find(&reader->traces->collection.code_names, event_name_scope(event),
			       event->pid_ns, event->pid, address, event->time);
}

void reader_add_thread_name(struct reader *reader, const struct event *event,
			    const struct thread_name *name)
{
	struct thread_name scoped_name = *name;
	scoped_name.boot = event_name_scope(event).boot;
	thread_names_add(&reader->traces->collection.thread_names, &scoped_name);
}

struct opened_trace *reader_add_memory_trace(struct reader *reader, const struct text *metadata)
{
	scoped_free char *copy = xstrndup(metadata->data, metadata->length);
	struct opened_trace *trace = NULL;
	struct error *err = trace_collection_add_growing(&reader->traces->collection, copy, &trace);
	if (err)
		note_damage(reader, err);
	return trace;
}

void reader_feed_declarations(struct reader *reader, struct opened_trace *trace,
			      const char *declarations, size_t length)
{
	scoped_free char *copy = xstrndup(declarations, length);
	struct error *err = trace_collection_extend(&reader->traces->collection, trace, copy);
	if (err)
		note_damage(reader, err);
}

struct merged_stream *reader_add_memory_stream(struct reader *reader,
					       const struct opened_trace *trace, const char *name)
{
	return merge_add_growing(&reader->merge, &trace->schema, name);
}

void reader_feed_packets(struct reader *reader, struct merged_stream *stream, const char *packets,
			 size_t size)
{
	merge_append(&reader->merge, stream, packets, size);
}

void reader_feed_sidecar(struct reader *reader, enum sidecar sidecar, const struct text *lines)
{
	scoped_free char *copy = xstrndup(lines->data, lines->length);
	if (sidecar == SIDECAR_THREADS)
		thread_names_parse(&reader->traces->collection.thread_names, copy);
	else if (sidecar == SIDECAR_SYMBOLS)
		code_names_parse(&reader->traces->collection.code_names, copy);
}

const struct event *reader_next_until(struct reader *reader, uint64_t until)
{
	return merge_next_until(&reader->merge, until);
}

bool reader_has_pending_events(const struct reader *reader)
{
	return merge_has_pending(&reader->merge);
}

void reader_expire_names(struct reader *reader, const struct liveness *liveness)
{
	thread_names_expire(&reader->traces->collection.thread_names, liveness);
	code_names_expire(&reader->traces->collection.code_names, liveness);
}
