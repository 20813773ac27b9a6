#include "ctf/read/feed.h"

#include <stdlib.h>

#include "ctf/common/format.h"
#include "ctf/read/reader_state.h"

/* More than any type has, since types come after the decoders. */
enum { FED_VALUES_MAX = 1024 };

static struct trace *find_trace(const struct reader *reader, int number)
{
	for (size_t i = 0; i < reader->trace_count; i++)
		if (reader->traces[i]->inode == (ino_t)number)
			return reader->traces[i];
	return NULL;
}

static void feed_metadata(struct reader *reader, int number, const char *bytes, size_t size)
{
	scoped_text struct text source = { 0 };
	text_add(&source, bytes, size);
	struct schema later;
	struct error *err = schema_parse(&later, &source);
	struct trace *trace = find_trace(reader, number);
	if (!err && later.values_max > FED_VALUES_MAX)
		err = error_new("an event has too many fields");
	if (err) {
		reader_note_damage(reader, err);
	} else if (trace) {
		size_t known = trace->schema.event_count;
		schema_extend(&trace->schema, &later);
		reader_add_types(reader, &trace->schema, known);
	} else {
		trace = *array_push(reader->traces, reader->trace_count) =
			xcalloc(1, sizeof(*trace));
		*trace = (struct trace){ later, .inode = number };
		trace->schema.values_max = FED_VALUES_MAX;
		reader_add_types(reader, &trace->schema, 0);
		return;
	}
	schema_destroy(&later);
}

static void feed_packets(struct reader *reader, const struct spool_file *file, const char *bytes,
			 size_t size)
{
	const struct trace *trace = find_trace(reader, file->dir_fd);
	if (!trace)
		return;
	struct stream_reader *source = NULL;
	for (size_t i = 0; i < reader->source_count && !source; i++)
		if (reader->heap[i]->decoder.schema == &trace->schema &&
		    strcmp(reader->heap[i]->decoder.source->name, file->name) == 0)
			source = reader->heap[i];
	source = source ? source :
			  reader_add_source(reader, &trace->schema,
					    memory_source_create(file->name));
	memory_source_append(source->decoder.source, bytes, size);
}

void reader_feed(void *argument, const struct spool_file *file, const char *bytes, size_t size,
		 bool is_whole)
{
	struct reader *reader = argument;
	if (is_whole) {
		feed_metadata(reader, file->dir_fd, bytes, size);
	} else if (strcmp(file->name, TRACE_THREADS_FILE) == 0) {
		scoped_free char *lines = xstrndup(bytes, size);
		thread_names_parse(&reader->threads, lines);
	} else if (strcmp(file->name, TRACE_SYMBOLS_FILE) == 0) {
		scoped_free char *lines = xstrndup(bytes, size);
		code_names_parse(&reader->code_names, lines);
	} else {
		feed_packets(reader, file, bytes, size);
	}
}

const struct event *reader_next_fed(struct reader *reader, uint64_t until)
{
	// The first is kept in front, where reader_holds_events() looks.
	struct stream_reader **sources = reader->heap;
	for (size_t i = 0; i < reader->source_count; i++) {
		struct stream_reader *source = sources[i];
		source->is_ready = source->is_ready || decoder_next(&source->decoder);
		if (source->is_ready &&
		    (!sources[0]->is_ready ||
		     source->decoder.event.time < sources[0]->decoder.event.time)) {
			sources[i] = sources[0];
			sources[0] = source;
		}
	}
	if (!reader_holds_events(reader) || sources[0]->decoder.event.time > until)
		return NULL;
	sources[0]->is_ready = false;
	return &sources[0]->decoder.event;
}

bool reader_holds_events(const struct reader *reader)
{
	return reader->source_count && reader->heap[0]->is_ready;
}

void reader_forget_names(struct reader *reader, const struct liveness *liveness)
{
	thread_names_expire(&reader->threads, liveness);
	code_names_expire(&reader->code_names, liveness);
}
