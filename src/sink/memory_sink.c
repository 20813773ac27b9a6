/*
 * The sink of an in-memory trace. It hands everything at once to a reader in the same thread, for
 * `weft watch`, triggers and `weft stat`. It stores nothing, and never fails.
 */
#include <stdlib.h>

#include "ctf/read/reader.h"
#include "sink/sink.h"

struct memory_trace {
	struct opened_trace *opened; /* NULL until the reader has accepted its metadata */
	struct memory_trace *next;
};

struct memory_stream {
	struct sink_stream base;
	const struct memory_trace *trace;
	char *name;
	struct packet_source *source; /* the reader's; NULL until the first block */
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
	struct memory_trace *traces;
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
	for (struct memory_trace *trace = sink->traces, *next; trace; trace = next) {
		next = trace->next;
		free(trace);
	}
	for (struct memory_block *block = sink->blocks, *next; block; block = next) {
		next = block->next;
		free(block);
	}
	free(sink);
}

static struct sink_trace *add_trace(struct trace_sink *base, UNUSED const char *name)
{
	struct memory_sink *sink = memory_sink_of(base);
	struct memory_trace *trace = xcalloc(1, sizeof(*trace));
	trace->next = sink->traces;
	sink->traces = trace;
	return (struct sink_trace *)trace;
}

static void write_metadata(struct trace_sink *sink, struct sink_trace *trace,
			   const struct text *metadata)
{
	reader_feed_metadata(memory_sink_of(sink)->reader, &((struct memory_trace *)trace)->opened,
			     metadata);
}

static struct sink_stream *open_stream(UNUSED struct trace_sink *sink, struct sink_trace *trace,
				       const char *name, UNUSED bool is_recycled)
{
	struct memory_stream *stream = xcalloc(1, sizeof(*stream));
	stream->trace = (struct memory_trace *)trace;
	stream->name = xstrdup(name);
	return &stream->base;
}

static void close_stream(UNUSED struct trace_sink *sink, struct sink_stream *stream,
			 UNUSED bool may_delete)
{
	free(((struct memory_stream *)stream)->name);
	free(stream->listed);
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

static void append_packets(struct trace_sink *sink, struct sink_stream *base,
			   struct sink_block *block)
{
	struct memory_stream *stream = (struct memory_stream *)base;
	// The reader looks at each of its streams for each event, so it gets only those in use.
	if (!stream->source && stream->trace->opened)
		stream->source = reader_add_memory_stream(memory_sink_of(sink)->reader,
							  stream->trace->opened, stream->name);
	if (stream->source)
		memory_source_append(stream->source, block->data, block->size);
	((struct memory_block *)block)->is_taken = false;
}

static void append_sidecar(struct trace_sink *sink, enum sidecar sidecar, const struct text *lines)
{
	reader_feed_sidecar(memory_sink_of(sink)->reader, sidecar, lines);
}

const struct trace_sink_ops memory_sink_ops = {
	.is_private = true,
	.accepts = accepts,
	.create = create,
	.destroy = destroy,
	.add_trace = add_trace,
	.write_metadata = write_metadata,
	.open_stream = open_stream,
	.close_stream = close_stream,
	.take_block = take_block,
	.append_packets = append_packets,
	.append_sidecar = append_sidecar,
};
