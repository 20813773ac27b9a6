#include "ctf/read/recordings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/units.h"
#include "ctf/common/format.h"
#include "ctf/read/reader_state.h"

/* A user's trace is in ust/uid/UID/64-bit, below the directory that has the side files. */
enum { TRACE_DEPTH_MAX = 4 };

static size_t index_of(const struct recordings *recordings, const struct schema *schema)
{
	return (uintptr_t)map_get(&recordings->by_schema, (uintptr_t)schema) - 1;
}

size_t recordings_find(const struct recordings *recordings, const struct event *event)
{
	return index_of(recordings, event->schema);
}

static bool has_thread_ids(const struct schema *schema)
{
	map_for_each (const struct stream_schema, stream, &schema->streams)
		if (stream->context.roles[ROLE_VTID] < 0)
			return false;
	return true;
}

/* LTTng named no session before 2.11, but a session has one kernel trace in all its parts. */
static bool has_other_kernel_trace(const struct recording_info *recording,
				   const struct schema *schema)
{
	return !schema->is_wefts && schema->is_kernel && recording->kernel &&
	       recording->kernel->identity != schema->identity;
}

/* firsts has the first trace of each recording so far. */
static struct recording_info *find_recording(struct recordings *recordings,
					     const struct schema **firsts,
					     const struct schema *schema)
{
	size_t boot = recordings->boot_count;
	for (size_t i = 0; i < recordings->count; i++) {
		if (!strings_equal(firsts[i]->clock_uuid, schema->clock_uuid))
			continue;
		if (strings_equal(firsts[i]->recording, schema->recording) &&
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
					      schema->is_wefts,
					      schema->lists_thread_ends,
					      .has_kernel_ids = true,
					      .kernel_release = "",
					      .begin = INT64_MIN,
					      .end = INT64_MIN,
					      .latest = INT64_MAX,
					      .killing = INT64_MAX };
	return recording;
}

void recordings_init(struct recordings *recordings, const struct reader *reader)
{
	*recordings = (struct recordings){ reader,
					   .of_type = xcalloc(reader->type_count, sizeof(size_t)) };
	scoped_free const struct schema **firsts = xcalloc(reader->trace_count, sizeof(void *));
	for (size_t i = 0; i < reader->trace_count; i++) {
		const struct schema *schema = &reader->traces[i]->schema;
		// A trace whose metadata could not be read has given out no types.
		if (schema->event_count &&
		    (schema->events[0]->index >= reader->type_count ||
		     reader->types[schema->events[0]->index] != &schema->events[0]->type))
			continue;
		struct recording_info *recording = find_recording(recordings, firsts, schema);
		map_put(&recordings->by_schema, (uintptr_t)schema,
			(void *)(uintptr_t)(recording->index + 1));
		for (size_t k = 0; k < schema->event_count; k++)
			recordings->of_type[schema->events[k]->index] = recording->index;
		if (schema->is_kernel) {
			recording->kernel = schema;
			recording->has_kernel_ids &= has_thread_ids(schema);
			recording->kernel_release = schema->kernel_release;
		}
	}
}

static bool read_time(const char *account, const char *key, const struct schema *schema,
		      int64_t *ret)
{
	const char *line = strstr(account, key);
	if (line)
		*ret = (int64_t)(strtoull(line + strlen(key), NULL, 10) +
				 (uint64_t)schema->epoch_offset);
	return line;
}

/* What Weft's closing account of a part says. */
struct account {
	struct pause times;
	int64_t killing; /* or INT64_MAX */
	bool has_deleted;
	bool is_continued;
};

static bool parse_account(const char *text, const struct schema *schema, struct account *ret)
{
	read_time(text, "\nkilling ", schema, &ret->killing);
	ret->has_deleted = strstr(text, "\ndeleted ") && !strstr(text, "\ndeleted 0\n");
	ret->is_continued = strstr(text, "\ncontinued 1\n");
	return read_time(text, "\nbegin ", schema, &ret->times.begin) &&
	       read_time(text, "\nend ", schema, &ret->times.end);
}

/* Returns false if it lacks the part's times, because it is of 0.1 or was never written. */
static bool read_account(const struct schema *schema, struct account *ret)
{
	*ret = (struct account){ .killing = INT64_MAX };
	scoped_text struct text path = { 0 };
	text_puts(&path, schema->directory ? schema->directory : "");
	for (int depth = 0; schema->is_wefts && depth <= TRACE_DEPTH_MAX; depth++) {
		scoped_free char *file = xasprintf("%s/" TRACE_SIDE_DIRECTORY "/" TRACE_LOSSES_FILE,
						   text_string(&path));
		scoped_text struct text text = { 0 };
		if (!file_read(AT_FDCWD, file, 64 * KIB, &text))
			return parse_account(text_string(&text), schema, ret);
		text_puts(&path, "/..");
	}
	return false;
}

static struct pause read_packet_times(const struct reader *reader, const struct schema *schema)
{
	struct pause times = { INT64_MAX, INT64_MIN };
	for (size_t i = 0; i < reader->source_count; i++)
		if (reader->heap[i]->decoder.schema == schema)
			stream_find_extent(schema, reader->heap[i]->decoder.source->name,
					   &times.begin, &times.end);
	return times;
}

/* A recovered trace begins where the packets of its killed recorder stop. */
static void find_sequels(struct recordings *recordings, const struct recording_info *recording,
			 int64_t killed_at)
{
	for (size_t i = 0; i < recordings->reader->trace_count; i++) {
		const struct schema *schema = &recordings->reader->traces[i]->schema;
		struct account account;
		if (index_of(recordings, schema) == recording->index &&
		    read_account(schema, &account) && account.times.begin == killed_at)
			map_put(&recordings->sequels, (uintptr_t)schema, recordings);
	}
}

static void measure(struct recordings *recordings, struct recording_info *recording)
{
	const struct reader *reader = recordings->reader;
	scoped(pauses_destroy) struct pauses parts = { 0 };
	bool are_exact = true, is_end_exact = false;
	int64_t end = INT64_MIN, killed_at = INT64_MIN;
	for (size_t i = 0; i < reader->trace_count; i++) {
		const struct schema *schema = &reader->traces[i]->schema;
		if (index_of(recordings, schema) != recording->index)
			continue;
		pauses_add(&recording->gaps, &schema->pauses);
		// LTTng's packets cover all the time that it recorded. Weft's end at an event.
		struct account account;
		bool has_account = read_account(schema, &account);
		bool is_exact = has_account || !schema->is_wefts;
		struct pause part = has_account ? account.times : read_packet_times(reader, schema);
		if (account.killing != INT64_MAX)
			recording->killing = account.killing;
		recording->has_deleted |= account.has_deleted;
		if (part.begin > part.end)
			continue;
		killed_at = is_exact ? killed_at : MAX(killed_at, part.end);
		are_exact &= is_exact;
		is_end_exact = part.end > end ? is_exact : is_end_exact;
		if (part.end > end || (part.end == end && !account.is_continued))
			recording->is_continued = account.is_continued;
		end = MAX(end, part.end);
		*array_push(parts.items, parts.count) = part;
	}
	if (killed_at != INT64_MIN)
		find_sequels(recordings, recording, killed_at);
	pauses_merge(&parts);
	if (parts.count) {
		recording->begin = parts.items[0].begin;
		recording->end = is_end_exact ? end : INT64_MIN;
		recording->latest = end;
	}
	// LTTng may keep a trace for each process, and nothing is missing between those.
	are_exact &= recording->is_wefts || recording->kernel;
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

void recordings_destroy(struct recordings *recordings)
{
	for (size_t i = 0; i < recordings->count; i++)
		pauses_destroy(&recordings->items[i].gaps);
	free(recordings->items);
	free(recordings->of_type);
	map_destroy(&recordings->by_schema, NULL);
	map_destroy(&recordings->sequels, NULL);
}
