/*
 * The sink of an in-memory trace. It hands everything at once to a reader in the same thread, for
 * `weft watch`, triggers and `weft stat`. It stores nothing, and never fails.
 */
#include <stdlib.h>

#include "base/string_map.h"
#include "ctf/read/reader.h"
#include "sink/sink.h"

struct memory_stream {
	struct sink_file base;
	char *trace;
	char *name;
	struct merged_stream *merged; /* the reader's; NULL until the first block */
};

struct memory_block {
	struct sink_block base;
	bool is_taken;
	struct memory_block *next;
	char data[];
};

struct memory_sink {
	struct trace_sink base;
	struct reader *reader;
	struct string_map traces; /* the reader's `struct opened_trace` for each trace's path */
	struct memory_block *blocks;
};

static struct memory_sink *memory_sink_of(struct trace_sink *sink)
{
	return (struct memory_sink *)sink;
}

static bool accepts(const struct sink_options *options)
{
	return options->reader;
}

static struct error *create(const struct sink_options *options, struct trace_sink **ret)
{
	struct memory_sink *sink = xcalloc(1, sizeof(*sink));
	sink->reader = options->reader;
	*ret = &sink->base;
	return NULL;
}

static void destroy(struct trace_sink *base)
{
	struct memory_sink *sink = memory_sink_of(base);
	string_map_destroy(&sink->traces, NULL);
	for (struct memory_block *block = sink->blocks, *next; block; block = next) {
		next = block->next;
		free(block);
	}
	free(sink);
}

static void begin_part(UNUSED struct trace_sink *sink, UNUSED const char *path)
{
}

static struct error *end_part(UNUSED struct trace_sink *sink, UNUSED uint64_t events,
			      UNUSED bool is_last)
{
	return NULL;
}

static struct sink_file *open_stream(UNUSED struct trace_sink *sink, const char *trace,
				     const char *name, UNUSED bool is_recycled)
{
	struct memory_stream *stream = xcalloc(1, sizeof(*stream));
	stream->trace = xstrdup(trace);
	stream->name = xstrdup(name);
	return &stream->base;
}

static void close_stream(UNUSED struct trace_sink *sink, struct sink_file *file,
			 UNUSED bool may_delete)
{
	struct memory_stream *stream = (struct memory_stream *)file;
	free(stream->trace);
	free(stream->name);
	free(stream);
}

static struct sink_block *take_block(struct trace_sink *sink)
{
	struct memory_block **link = &memory_sink_of(sink)->blocks;
	while (*link && (*link)->is_taken)
		link = &(*link)->next;
	if (!*link)
		*link = xcalloc(1, sizeof(**link) + SINK_BLOCK_SIZE);
	struct memory_block *block = *link;
	block->base = (struct sink_block){ .data = block->data };
	block->is_taken = true;
	return &block->base;
}

static void append_packets(struct trace_sink *base, struct sink_file *file,
			   struct sink_block *block)
{
	struct memory_sink *sink = memory_sink_of(base);
	struct memory_stream *stream = (struct memory_stream *)file;
	// A stream takes memory in the reader, so the reader gets only those in use.
	struct opened_trace *trace =
		stream->merged ? NULL : string_map_get(&sink->traces, string_key(stream->trace));
	if (trace)
		stream->merged = reader_add_memory_stream(sink->reader, trace, stream->name);
	if (stream->merged)
		reader_feed_packets(sink->reader, stream->merged, block->data, block->size);
	file->size += (off_t)block->size;
	((struct memory_block *)block)->is_taken = false;
}

/* A recording in memory has one part and keeps its clock, so this is called once for a trace. */
static void write_metadata(struct trace_sink *base, const char *path, const struct text *metadata)
{
	struct memory_sink *sink = memory_sink_of(base);
	struct opened_trace *trace = reader_add_memory_trace(sink->reader, metadata);
	if (trace)
		string_map_put(&sink->traces, string_key(path), trace);
}

static void append_metadata(struct trace_sink *base, const char *path,
			    const struct text *declarations)
{
	struct memory_sink *sink = memory_sink_of(base);
	struct opened_trace *trace = string_map_get(&sink->traces, string_key(path));
	if (trace)
		reader_feed_declarations(sink->reader, trace, declarations->data,
					 declarations->length);
}

static void append_sidecar(struct trace_sink *sink, enum sidecar sidecar, const struct text *lines)
{
	reader_feed_sidecar(memory_sink_of(sink)->reader, sidecar, lines);
}

static struct error *write_account(UNUSED struct trace_sink *sink,
				   UNUSED const struct text *account)
{
	return NULL;
}

static void flush(UNUSED struct trace_sink *sink)
{
}

const struct trace_sink_ops memory_sink_ops = {
	.is_private = true,
	.accepts = accepts,
	.create = create,
	.destroy = destroy,
	.begin_part = begin_part,
	.end_part = end_part,
	.open_stream = open_stream,
	.close_stream = close_stream,
	.take_block = take_block,
	.append_packets = append_packets,
	.write_metadata = write_metadata,
	.append_metadata = append_metadata,
	.append_sidecar = append_sidecar,
	.write_account = write_account,
	.flush = flush,
};
