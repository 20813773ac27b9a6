#include "traces.h"

#include "analysis/common/probed_calls.h"
#include "analysis/format/csv.h"
#include "analysis/format/flamegraph.h"
#include "analysis/format/folded.h"
#include "analysis/format/perfetto/export.h"
#include "analysis/report/report.h"
#include "ctf/common/format.h"

/* Writes each part of the input to a file of a trace. Returns a reader of that trace, or NULL. */
static struct reader *open_trace(const char *data, size_t size)
{
	static const char *const files[] = {
		"user/" CTF_METADATA_FILE,
		"user/stream_0",
		"user/stream_1",
		TRACE_SIDECAR_DIRECTORY "/" TRACE_THREADS_FILE,
		TRACE_SIDECAR_DIRECTORY "/" TRACE_SYMBOLS_FILE,
	};
	struct cursor input = cursor_over(data, size);
	for (size_t i = 0; i < COUNT_OF(files); i++)
		fuzz_file(files[i], fuzz_part(&input));
	// One part serves as both files, since each file's parser skips the other's lines.
	struct cursor account = fuzz_part(&input);
	fuzz_file(TRACE_SIDECAR_DIRECTORY "/" TRACE_LOSSES_FILE, account);
	fuzz_file(TRACE_SIDECAR_DIRECTORY "/" TRACE_PAUSES_FILE, account);
	// What is left becomes a second trace, whose events may repeat those of the first.
	fuzz_remove("other");
	if (cursor_left(&input)) {
		fuzz_file("other/" CTF_METADATA_FILE,
			  fuzz_part(&(struct cursor){ data, input.end, false }));
		fuzz_file("other/stream_0", input);
	}
	struct reader *reader = reader_create(NULL, NULL);
	if (succeeds(reader_add(reader, fuzz_directory())))
		return reader;
	reader_destroy(reader);
	return NULL;
}

/* Prints the events as `weft view` does, both as text and as JSON. */
static void print_trace(struct query *query)
{
	struct reader *reader = query->reader;
	struct unreturned_calls unreturned;
	calls_find_unreturned(reader, query->begin, query->end, &unreturned);
	struct printer plain = { reader, &unreturned, .colour = true, .stacks.reader = reader };
	struct printer json = { reader, &unreturned, .json = true, .stacks.reader = reader };
	scoped_text struct text out = { 0 };
	for (const struct event *event; (event = query_next(query)); out.length = 0) {
		print_event(&plain, &out, event, NULL);
		print_event(&json, &out, event, NULL);
		// From an input of a few KiB, more would be growth without bound.
		require(out.length < 16 * MIB);
	}
	printer_destroy(&plain);
	printer_destroy(&json);
	map_destroy(&unreturned.entries, NULL);
}

/* Runs `use` on a query, and destroys the reader. `filter` and the offset `begin` may be NULL. */
static void query_trace(struct reader *reader, const char *filter, const char *begin,
			void (*use)(struct query *query))
{
	struct query_options options = { .rules = RULES_INIT };
	require(!filter || succeeds(rules_add_filter(&options.rules, filter)));
	require(!begin || succeeds(time_bound_parse(begin, &options.begin)));
	rules_add_default(&options.rules, NULL);
	struct query query;
	query_init(&query, &options, reader);
	use(&query);
	if (query.has_events && !reader_is_damaged(reader))
		fuzz_used();
	query_destroy(&query);
	rules_destroy(&options.rules);
	reader_destroy(reader);
}

static void report_trace(struct query *query)
{
	struct report_options options = { .top = 3, .slowest = 2, .wants_timelines = true };
	scoped(report_destroy) struct report report;
	scoped_text struct text out = { 0 };
	if (!succeeds(report_gather(&report, &options, query)))
		return;
	report_print_html(&out, &report, "title");
	report_print_text(&out, &report);
	report_print_json(&out, &report);
}

static void export_perfetto(struct query *query)
{
	struct perfetto *perfetto;
	scoped_text struct text out = { 0 };
	if (succeeds(perfetto_create(query, &(struct custom_pairs){ 0 }, false, &perfetto))) {
		perfetto_begin(perfetto, &out);
		bool is_wanted;
		for (const struct event *event; (event = query_next_any(query, &is_wanted));)
			perfetto_take(perfetto, event, is_wanted);
		perfetto_end(perfetto);
	}
	perfetto_destroy(perfetto);
}

static void export_csv(struct query *query)
{
	scoped(csv_destroy) struct csv csv = { .printer = { query->reader, .json = true,
							    .stacks.reader = query->reader } };
	for (const struct event *event; (event = query_next(query));)
		csv_take(&csv, event);
	scoped_text struct text out = { 0 };
	csv_print_script(&out, &csv);
}

static bool discard_text(void *text)
{
	((struct text *)text)->length = 0;
	return true;
}

static void export_stacks(struct query *query)
{
	scoped(profile_destroy) struct profile profile;
	profile_gather(&profile, query, &(struct profile_options){ 0 });
	scoped_text struct text out = { 0 };
	folded_print(&out, &profile, discard_text, &out);
	if (profile.stacks)
		flamegraph_draw(&out, &profile, "title", "stacks");
}

void read_trace(const char *data, size_t size)
{
	static const struct {
		const char *filter, *begin;
		void (*use)(struct query *query);
	} commands[] = {
		{ NULL, NULL, print_trace },  { "duration > 1us || id != 2", "1us", print_trace },
		{ NULL, NULL, report_trace }, { NULL, NULL, export_perfetto },
		{ NULL, NULL, export_csv },   { NULL, NULL, export_stacks },
	};
	// Only one for each input, as each parses the metadata again.
	size_t chosen = size ? (unsigned char)data[--size] % COUNT_OF(commands) : 0;
	struct reader *reader = open_trace(data, size);
	if (reader)
		query_trace(reader, commands[chosen].filter, commands[chosen].begin,
			    commands[chosen].use);
}
