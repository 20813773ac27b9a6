/* A trace whose metadata stays as it is, through each command that reads one. */
#include "analysis/csv.h"
#include "analysis/flamegraph.h"
#include "analysis/perfetto.h"
#include "analysis/report.h"
#include "traces.h"

size_t LLVMFuzzerMutate(char *data, size_t size, size_t room) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed);

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, UNUSED unsigned seed)
{
	struct cursor input = cursor_over(data, size);
	fuzz_part(&input);
	size_t kept = cursor_left(&input) ? size - cursor_left(&input) : 0;
	return kept + LLVMFuzzerMutate(data + kept, size - kept, room - kept);
}

static void report_trace(struct query *query)
{
	struct report_options options = { .top = 3, .slowest = 2, .draws = true };
	scoped(report_destroy) struct report report;
	scoped_text struct text out = { 0 };
	if (!succeeds(report_gather(&report, &options, query)))
		return;
	report_draw(&out, &report, "title");
	report_print(&out, &report);
	report_print_json(&out, &report);
}

static void export_perfetto(struct query *query)
{
	struct perfetto *perfetto;
	scoped_text struct text out = { 0 };
	if (succeeds(perfetto_create(query, &(struct chosen_pairs){ 0 }, false, &perfetto))) {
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

static void export_stacks(struct query *query)
{
	scoped(profile_destroy) struct profile profile;
	profile_gather(&profile, query, &(struct weighing){ 0 });
	scoped_text struct text out = { 0 };
	profile_fold(&out, &profile);
	if (profile.stacks)
		flamegraph_draw(&out, &profile, "title", "stacks");
}

void fuzz(const char *data, size_t size)
{
	static const struct {
		const char *filter, *begin;
		void (*use)(struct query *query);
	} commands[] = {
		{ NULL, NULL, print_trace },  { "duration > 1us || id != 2", "1us", print_trace },
		{ NULL, NULL, report_trace }, { NULL, NULL, export_perfetto },
		{ NULL, NULL, export_csv },   { NULL, NULL, export_stacks },
	};
	// One for each input, as each parses the metadata again. The last byte chooses.
	size_t chosen = size ? (unsigned char)data[--size] % COUNT_OF(commands) : 0;
	struct reader *reader = open_trace(data, size);
	if (reader)
		query_trace(reader, commands[chosen].filter, commands[chosen].begin,
			    commands[chosen].use);
}
