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
		if (err)
			return err;
		(*ret)->ops = kinds[i];
		delivery_init(&(*ret)->delivery);
		return NULL;
	}
	return error_new("cannot write a trace to '%s'", options->path);
}

void sink_destroy(struct trace_sink *sink)
{
	delivery_destroy(&sink->delivery);
	sink->ops->destroy(sink);
}
