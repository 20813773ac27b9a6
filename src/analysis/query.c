#include "analysis/query.h"

void query_init(struct query *query, const struct query_options *options, struct reader *reader)
{
	*query = (struct query){ options, reader, sifter_create(&options->rules, reader, false),
				 .begin = INT64_MIN, .end = INT64_MAX };
}

void query_destroy(struct query *query)
{
	sifter_destroy(query->sifter);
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
	return !pids->count || (event->pid >= 0 && numbers_have(pids, event->pid));
}

const struct event *query_next_any(struct query *query, bool *ret_is_wanted)
{
	for (const struct event *event; (event = reader_next(query->reader));) {
		int64_t wall_time = reader_wall_time(query->reader);
		if (!query->has_window && event->type)
			set_window(query, wall_time, event->time);
		query->seen += event->type != NULL;
		if (wall_time > query->end)
			break;
		// Also before the window, where a span that ends inside it may have begun.
		const struct event *passed = !event->type ? event :
					     is_wanted(query, event) ?
							    sifter_pass(query->sifter, event) :
							    NULL;
		if (wall_time < query->begin)
			continue;
		query->passed += passed && passed->type;
		*ret_is_wanted = passed;
		return passed ? passed : event;
	}
	return NULL;
}

const struct event *query_next(struct query *query)
{
	const struct event *event;
	for (bool is_passed = false; (event = query_next_any(query, &is_passed)) && !is_passed;)
		continue;
	return event;
}
