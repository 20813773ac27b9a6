#include "ctf/read/recordings.h"

#include <stdlib.h>
#include <sys/param.h>

static size_t index_of(const struct recordings *recordings, const struct schema *schema)
{
	return (uintptr_t)map_get(&recordings->by_schema, (uintptr_t)schema) - 1;
}

size_t recordings_find(const struct recordings *recordings, const struct event *event)
{
	return index_of(recordings, event->schema);
}

/* LTTng named no session before 2.11, but a session has one kernel trace in all its parts. */
static bool has_other_kernel_trace(const struct recording_info *recording,
				   const struct schema *schema)
{
	return !schema->is_from_weft && schema->is_kernel && recording->kernel &&
	       recording->kernel->identity != schema->identity;
}

/* Finds or adds a trace's recording. `firsts` has the first trace of each recording so far. */
static struct recording_info *find_recording(struct recordings *recordings,
					     const struct schema **firsts,
					     const struct schema *schema)
{
	size_t boot = recordings->boot_count;
	for (size_t i = 0; i < recordings->count; i++) {
		if (!string_equal(firsts[i]->clock_uuid, schema->clock_uuid))
			continue;
		if (string_equal(firsts[i]->recording, schema->recording) &&
		    !has_other_kernel_trace(&recordings->items[i], schema))
			return &recordings->items[i];
		boot = recordings->items[i].boot;
	}
	recordings->boot_count += boot == recordings->boot_count;
	size_t index = recordings->count;
	firsts[index] = schema;
	struct recording_info *recording = array_push(recordings->items, recordings->count);
	*recording = (struct recording_info){ index,
					      boot,
					      schema->is_from_weft,
					      schema->lists_thread_ends,
					      .has_kernel_ids = true,
					      .kernel_release = "",
					      .begin = INT64_MIN,
					      .end = INT64_MIN,
					      .latest = INT64_MAX,
					      .killed_at = INT64_MAX };
	return recording;
}

void recordings_init(struct recordings *recordings, const struct reader *reader)
{
	const struct trace_collection *collection = reader_collection(reader);
	*recordings = (struct recordings){ collection, .of_type = xcalloc(collection->type_count,
									  sizeof(size_t)) };
	scoped_free const struct schema **firsts = xcalloc(collection->trace_count, sizeof(void *));
	for (size_t i = 0; i < collection->trace_count; i++) {
		const struct schema *schema = &collection->traces[i]->schema;
		// The event types of a trace whose metadata could not be read have no indexes.
		if (!collection->traces[i]->is_usable && schema->event_count)
			continue;
		struct recording_info *recording = find_recording(recordings, firsts, schema);
		map_put(&recordings->by_schema, (uintptr_t)schema,
			(void *)(uintptr_t)(recording->index + 1));
		for (size_t k = 0; k < schema->event_count; k++)
			recordings->of_type[schema->events[k]->index] = recording->index;
		if (schema->is_kernel) {
			recording->kernel = schema;
			recording->has_kernel_ids &= schema_has_thread_ids(schema);
			recording->kernel_release = schema->kernel_release;
		}
	}
}

static int64_t to_wall_time(const struct opened_trace *trace, uint64_t time)
{
	return (int64_t)(time + (uint64_t)trace->schema.epoch_offset);
}

/* Returns the time that a trace covers, by its account or else by the heads of its packets. */
static struct pause find_extent(const struct opened_trace *trace)
{
	if (trace->account.has_times)
		return (struct pause){ to_wall_time(trace, trace->account.begin),
				       to_wall_time(trace, trace->account.end) };
	struct pause times = { INT64_MAX, INT64_MIN };
	for (size_t i = 0; i < trace->stream_count; i++)
		stream_find_extent(&trace->schema, trace->streams[i].path, &times.begin,
				   &times.end);
	return times;
}

/* A recovered trace begins where the packets of its killed recorder stop. */
static void find_recovered_traces(struct recordings *recordings,
				  const struct recording_info *recording, int64_t killed_at)
{
	for (size_t i = 0; i < recordings->collection->trace_count; i++) {
		const struct opened_trace *trace = recordings->collection->traces[i];
		if (index_of(recordings, &trace->schema) == recording->index &&
		    trace->account.has_times &&
		    to_wall_time(trace, trace->account.begin) == killed_at)
			map_put(&recordings->recovered_traces, (uintptr_t)&trace->schema,
				recordings);
	}
}

static void measure(struct recordings *recordings, struct recording_info *recording)
{
	scoped(pauses_destroy) struct pauses parts = { 0 };
	bool are_exact = true, is_end_exact = false;
	int64_t end = INT64_MIN, recorder_killed_at = INT64_MIN;
	for (size_t i = 0; i < recordings->collection->trace_count; i++) {
		const struct opened_trace *trace = recordings->collection->traces[i];
		const struct part_account *account = &trace->account;
		if (index_of(recordings, &trace->schema) != recording->index)
			continue;
		pauses_add(&recording->gaps, &trace->schema.pauses);
		// LTTng's packets cover all the time that it recorded. Weft's end at an event.
		bool is_exact = account->has_times || !trace->schema.is_from_weft;
		struct pause part = find_extent(trace);
		if (account->killed_at)
			recording->killed_at = to_wall_time(trace, account->killed_at);
		recording->has_deleted |= account->deleted != 0;
		if (part.begin > part.end)
			continue;
		recorder_killed_at = is_exact ? recorder_killed_at :
						MAX(recorder_killed_at, part.end);
		are_exact &= is_exact;
		is_end_exact = part.end > end ? is_exact : is_end_exact;
		if (part.end > end || (part.end == end && !account->is_continued))
			recording->is_continued = account->is_continued;
		end = MAX(end, part.end);
		*array_push(parts.items, parts.count) = part;
	}
	if (recorder_killed_at != INT64_MIN)
		find_recovered_traces(recordings, recording, recorder_killed_at);
	pauses_merge(&parts);
	if (parts.count) {
		recording->begin = parts.items[0].begin;
		recording->end = is_end_exact ? end : INT64_MIN;
		recording->latest = end;
	}
	// LTTng may keep a trace for each process, and nothing is missing between those.
	are_exact &= recording->is_from_weft || recording->kernel;
	for (size_t i = 1; are_exact && i < parts.count; i++)
		*array_push(recording->gaps.items, recording->gaps.count) =
			(struct pause){ parts.items[i - 1].end, parts.items[i].begin };
	pauses_merge(&recording->gaps);
}

void recordings_measure(struct recordings *recordings)
{
	for (size_t i = 0; i < recordings->count; i++)
		measure(recordings, &recordings->items[i]);
}

bool recordings_lack_time(const struct recordings *recordings)
{
	for (size_t i = 0; i < recordings->count; i++)
		if (recordings->items[i].is_continued || recordings->items[i].gaps.count)
			return true;
	return false;
}

void recordings_destroy(struct recordings *recordings)
{
	for (size_t i = 0; i < recordings->count; i++)
		pauses_destroy(&recordings->items[i].gaps);
	free(recordings->items);
	free(recordings->of_type);
	map_destroy(&recordings->by_schema, NULL);
	map_destroy(&recordings->recovered_traces, NULL);
}
