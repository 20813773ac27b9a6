#include "ctf/read/tsdl/tsdl.h"

#include <stdlib.h>

#include "base/units.h"
#include "ctf/read/tsdl/tsdl_parser.h"

/* Each "env" block replaces the earlier ones, but any of them can have the trace refused. */
static struct error *set_environment(struct trace_class *trace, const struct tsdl_entries *entries)
{
	trace->environment_count = 0;
	for (size_t i = 0; i < entries->count; i++) {
		const struct tsdl_entry *entry = &entries->items[i];
		*array_push(trace->environment, trace->environment_count) =
			(struct environment_entry){ entry->key, entry->type ? "" : entry->text,
						    entry->number };
	}
	return environment_check_format(trace);
}

static struct error *set_trace(struct trace_class *trace, const struct tsdl_entries *entries)
{
	if (trace->uuid)
		return error_new("it has two trace blocks");
	trace->uuid = tsdl_text(entries, "uuid");
	trace->byte_order = tsdl_byte_order(entries);
	trace->packet_header = tsdl_type(entries, "packet.header");
	return NULL;
}

static struct error *add_clock(struct trace_class *trace, const struct tsdl_entries *entries)
{
	uint64_t frequency = tsdl_number(entries, "freq", NS_PER_S);
	if (!frequency)
		return error_new("its clock has no frequency");
	const struct tsdl_entry *offset = tsdl_find(entries, "offset");
	__int128 cycles = tsdl_number(entries, "offset", 0);
	if (offset && offset->is_negative)
		cycles = (int64_t)cycles;
	*array_push(trace->clocks, trace->clock_count) = (struct clock_class){
		.name = tsdl_text(entries, "name"),
		.uuid = tsdl_text(entries, "uuid"),
		.frequency = frequency,
		.epoch_offset = tsdl_number(entries, "offset_s", 0) * NS_PER_S +
				(uint64_t)(cycles * NS_PER_S / frequency),
	};
	return NULL;
}

static void add_stream(struct trace_class *trace, const struct tsdl_entries *entries)
{
	*array_push(trace->streams, trace->stream_count) = (struct stream_class){
		.id = tsdl_number(entries, "id", 0),
		.packet_context = tsdl_type(entries, "packet.context"),
		.event_header = tsdl_type(entries, "event.header"),
		.event_context = tsdl_type(entries, "event.context"),
	};
}

/* All the stream classes must be known, since an event need not name the only one. */
static void add_event(struct trace_class *trace, const struct tsdl_entries *entries)
{
	uint64_t only_stream = trace->stream_count == 1 ? trace->streams->id : 0;
	*array_push(trace->events, trace->event_count) = (struct event_class){
		.name = tsdl_text(entries, "name"),
		.id = tsdl_number(entries, "id", 0),
		.stream_id = tsdl_number(entries, "stream_id", only_stream),
		.level = tsdl_number(entries, "loglevel", LEVEL_DEFAULT),
		.uri = tsdl_text(entries, "model.emf.uri"),
		.context = tsdl_type(entries, "context"),
		.payload = tsdl_type(entries, "fields"),
	};
}

struct error *tsdl_read(const char *text, struct trace_class *trace)
{
	struct tsdl_document document;
	struct error *err = tsdl_parse(text, trace, &document);
	// The environment comes first, since a newer format would explain any other error.
	for (size_t i = 0; i < document.block_count && !err; i++)
		if (strcmp(document.blocks[i].kind, "env") == 0)
			err = set_environment(trace, &document.blocks[i].entries);
	for (size_t i = 0; i < document.block_count && !err; i++) {
		const struct tsdl_block *block = &document.blocks[i];
		if (strcmp(block->kind, "trace") == 0)
			err = set_trace(trace, &block->entries);
		else if (strcmp(block->kind, "clock") == 0)
			err = add_clock(trace, &block->entries);
		else if (strcmp(block->kind, "stream") == 0)
			add_stream(trace, &block->entries);
	}
	// A trace with one stream class, which has no headers or contexts, need not declare it.
	if (!trace->stream_count)
		add_stream(trace, &(struct tsdl_entries){ 0 });
	for (size_t i = 0; i < document.block_count && !err; i++)
		if (strcmp(document.blocks[i].kind, "event") == 0)
			add_event(trace, &document.blocks[i].entries);
	free(document.blocks);
	return err || trace->uuid ? err : error_new("it describes no trace");
}

struct error *tsdl_read_more(const char *text, struct trace_class *trace)
{
	struct tsdl_document document;
	struct error *err = tsdl_parse(text, trace, &document);
	for (size_t i = 0; i < document.block_count && !err; i++) {
		const char *kind = document.blocks[i].kind;
		if (strcmp(kind, "stream") != 0 && strcmp(kind, "event") != 0)
			err = error_new("a block '%.80s' cannot be added to a trace", kind);
	}
	for (size_t i = 0; i < document.block_count && !err; i++) {
		const struct tsdl_block *block = &document.blocks[i];
		(strcmp(block->kind, "stream") == 0 ? add_stream : add_event)(trace,
									      &block->entries);
	}
	free(document.blocks);
	return err;
}
