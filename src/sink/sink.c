#include "sink/sink.h"

extern const struct trace_sink_ops memory_sink_ops, file_sink_ops;

/* The first kind that accepts the options is used. */
static const struct trace_sink_ops *const kinds[] = {
	&memory_sink_ops,
	&file_sink_ops,
};

struct error *sink_create(const struct sink_options *options, struct trace_sink **ret)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		if (!kinds[i]->accepts(options))
			continue;
		struct error *err = kinds[i]->create(options, ret);
		if (!err)
			(*ret)->ops = kinds[i];
		return err;
	}
	return error_new("weft cannot write a trace to '%s'", options->path);
}

void sink_begin_part(struct trace_sink *sink, const char *path)
{
	if (sink->ops->begin_part)
		sink->ops->begin_part(sink, path);
}

void sink_begin_trace(struct trace_sink *sink, struct sink_trace *trace)
{
	if (sink->ops->begin_trace)
		sink->ops->begin_trace(sink, trace);
}

uint64_t sink_measure_stream(struct trace_sink *sink, struct sink_stream *stream)
{
	return sink->ops->measure_stream ? sink->ops->measure_stream(sink, stream) : 0;
}

void sink_flush(struct trace_sink *sink, bool retries_backlog)
{
	if (sink->ops->flush)
		sink->ops->flush(sink, retries_backlog);
}

uint64_t sink_fit_part(struct trace_sink *sink, uint64_t max_part_size)
{
	return sink->ops->fit_part ? sink->ops->fit_part(sink, max_part_size) : 0;
}

struct error *sink_end_part(struct trace_sink *sink, uint64_t events, bool is_last)
{
	return sink->ops->end_part ? sink->ops->end_part(sink, events, is_last) : NULL;
}

void sink_discard(struct trace_sink *sink)
{
	if (sink->ops->discard)
		sink->ops->discard(sink);
}

struct sink_status sink_status(struct trace_sink *sink)
{
	return sink->ops->status ? sink->ops->status(sink) : (struct sink_status){ 0 };
}

struct sink_usage sink_usage(struct trace_sink *sink)
{
	return sink->ops->usage ? sink->ops->usage(sink) : (struct sink_usage){ 0 };
}

void sink_retry(struct trace_sink *sink)
{
	if (sink->ops->retry)
		sink->ops->retry(sink);
}
