#include "analysis/query.h"

#include <stdlib.h>

void query_init(struct query *query, const struct query_options *options, struct reader *reader)
{
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	*query = (struct query){ options, reader, xcalloc(count, sizeof(bool)), .begin = INT64_MIN,
				 .end = INT64_MAX };
	for (size_t i = 0; i < count; i++)
		query->selected[i] = rules_select_type(&options->rules, types[i]);
}

void query_destroy(struct query *query)
{
	free(query->selected);
}

static void set_window(struct query *query, int64_t wall_time, uint64_t time)
{
	const struct query_options *options = query->options;
	if (options->begin.kind)
		query->begin = moment_resolve(&options->begin, wall_time, time);
	if (options->end.kind)
		query->end = moment_resolve(&options->end, wall_time, time);
	query->has_window = true;
}

static bool is_wanted(const struct query *query, const struct event *event)
{
	const struct numbers *pids = &query->options->pids;
	return query->selected[event->type_index] &&
	       (!pids->count || (event->pid >= 0 && numbers_have(pids, event->pid)));
}

const struct event *query_next(struct query *query)
{
	for (const struct event *event; (event = reader_next(query->reader));) {
		int64_t wall_time = reader_wall_time(query->reader);
		if (!query->has_window && event->type)
			set_window(query, wall_time, event->time);
		query->seen += event->type != NULL;
		if (wall_time > query->end)
			break;
		if (wall_time < query->begin || (event->type && !is_wanted(query, event)))
			continue;
		query->passed += event->type != NULL;
		return event;
	}
	return NULL;
}
