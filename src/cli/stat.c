/* `weft stat`, which counts events where they happen, and prints tables of the counts. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/common/interruption.h"
#include "cli/common/recorder_setup.h"
#include "cli/common/results.h"
#include "cli/common/run_checks.h"
#include "cli/common/summary.h"
#include "cli/common/terminal.h"
#include "count/perf_counts.h"
#include "count/print_counts.h"

#define INTERVAL_MIN (10 * NS_PER_MS)

struct request {
	struct recorder_setup setup;
	struct perf_counts counters;
	bool groupings[GROUP_SOCKET + 1];
	enum cpu_grouping grouping;
	uint64_t interval;
	int64_t repeats; /* the value of --repeat, or -1 without that option */
	const char *output;
	bool json;

	struct results results;
	struct interruption interruption; /* of the reading and printing of a table */
	size_t drawn_lines; /* the height of the table on the terminal, which the next replaces */
};

static struct error *set_formula(struct count_spec *counting, int index, const char *option,
				 const char *value)
{
	if (counting->formulas[index].text)
		return error_usage("give %s only once", option);
	struct error *err = formula_parse(&counting->formulas[index], value);
	return err ? error_context(err, "%s", option) : NULL;
}

static struct error *add_key(void *argument, const char *value)
{
	struct count_spec *counting = argument;
	for (unsigned i = 0; i < counting->key_count; i++)
		if (strcmp(counting->formulas[i].text, value) == 0)
			return NULL;
	return counting->key_count == COUNT_KEYS_MAX ?
		       error_usage("there can be at most %d keys", COUNT_KEYS_MAX) :
		       set_formula(counting, (int)counting->key_count++, "--by", value);
}

static struct error *set_sum(void *counting, const char *value)
{
	return set_formula(counting, FORMULA_SUM, "--sum", value);
}

static struct error *set_hist(void *counting, const char *value)
{
	return set_formula(counting, FORMULA_HIST, "--hist", value);
}

static struct error *parse_count(const char *option, const char *value, uint32_t least,
				 uint32_t most, uint32_t *ret)
{
	char *end;
	unsigned long long number = strtoull(value, &end, 10);
	*ret = (uint32_t)number;
	return *value < '0' || *value > '9' || *end || number < least || number > most ?
		       error_usage("%s takes a number from %u to %u, not '%s'", option, least, most,
				   value) :
		       NULL;
}

static struct error *set_max_keys(void *max_rows, const char *value)
{
	return parse_count("--max-keys", value, 1, COUNT_ROWS_MAX, max_rows);
}

static struct error *set_repeats(void *repeats, const char *value)
{
	uint32_t count;
	struct error *err = parse_count("--repeat", value, 0, INT32_MAX, &count);
	*(int64_t *)repeats = count;
	return err;
}

static struct error *set_interval(void *interval, const char *value)
{
	struct error *err = duration_parse(value, interval);
	return err || *(uint64_t *)interval >= INTERVAL_MIN ?
		       err :
		       error_usage("the interval must be at least 10ms");
}

static struct error *add_counters(void *counters, const char *value)
{
	return perf_counts_add(counters, value);
}

#define AT(member) .offset = offsetof(struct request, member)
#define AT_COUNTING AT(setup.recorder.rules.counting)

static const struct option stat_options[] = {
	{ 0, "by", "EXPR", add_key, AT_COUNTING },
	{ 0, "sum", "EXPR", set_sum, AT_COUNTING },
	{ 0, "hist", "EXPR", set_hist, AT_COUNTING },
	{ 0, "max-keys", "N", set_max_keys, AT(setup.recorder.rules.counting.max_rows) },
	{ 0, "counter", "EVENT[,EVENT]", add_counters, AT(counters) },
	{ 0, "per-cpu", NULL, option_flag, AT(groupings[GROUP_CPU]) },
	{ 0, "per-core", NULL, option_flag, AT(groupings[GROUP_CORE]) },
	{ 0, "per-socket", NULL, option_flag, AT(groupings[GROUP_SOCKET]) },
	{ 'I', "interval", "TIME", set_interval, AT(interval) },
	{ 'r', "repeat", "N", set_repeats, AT(repeats) },
	{ 'o', "output", "FILE", option_text, AT(output) },
	{ 0, "json", NULL, option_flag, AT(json) },
	{ 0, "strict", NULL, option_flag, AT(setup.strict) },
	{ 0 },
};

static struct error *parse(struct request *request, char **args)
{
	struct recorder_options *options = &request->setup.recorder;
	const struct option_group groups[] = {
		{ rule_options, &options->rules },
		{ probe_options, &options->rules },
		{ scope_options, &request->setup },
		{ stat_options, request },
		{ 0 },
	};
	struct error *err = options_parse(&(struct usage){ "stat", groups, true }, args);
	if (!request->counters.count || count_spec_has_formulas(&options->rules.counting))
		rules_add_default(&options->rules, "*");
	for (enum cpu_grouping grouping = GROUP_CPU; grouping <= GROUP_SOCKET && !err; grouping++) {
		if (request->groupings[grouping] && request->grouping)
			err = error_usage(
				"give only one of --per-cpu, --per-core and --per-socket");
		request->grouping = request->groupings[grouping] ? grouping : request->grouping;
	}
	if (err || (err = recorder_setup_choose_scope(&request->setup, args)))
		return err;
	if (request->repeats >= 0 && !options->scope.command && !options->scope.duration)
		return error_usage("--repeat needs a COMMAND, or -d, to end each run");
	return request->repeats >= 0 && request->interval ?
		       error_usage("give only one of --repeat and --interval") :
		       NULL;
}

static void init_counts(struct request *request, struct counts *ret)
{
	counts_init(ret, &request->setup.recorder.rules.counting, request->grouping,
		    &request->interruption.cancellation);
}

/* Frees `counts`, unless the user is waiting for weft to exit. A million rows take a while. */
static void release_counts(struct counts *counts)
{
	static struct counts *abandoned;
	static size_t abandoned_count;
	if (counts->cancellation->is_cancelled)
		*array_push(abandoned, abandoned_count) = *counts;
	else
		counts_destroy(counts);
}

static void read_counts(struct request *request, struct foreground *run, struct counts *ret)
{
	init_counts(request, ret);
	recorder_read_counts(run->recorders[0], &ret->visitor);
	perf_counts_read(&request->counters, ret);
}

/*
 * Prints a table of `counts`. On a terminal it replaces the previous table, and is truncated to fit
 * the screen unless `is_final` is true.
 */
static void show(struct request *request, const struct counts *counts, const char *heading,
		 const struct count_interval *interval, bool is_final)
{
	bool redraws = !request->json && can_redraw(request->results.fd);
	scoped_text struct text table = { 0 };
	struct text *out = redraws ? &table : &request->results.text;
	text_puts(out, request->json ? "" : heading);
	if (request->json)
		counts_print_json(out, counts, interval);
	else
		counts_print(out, counts);
	if (redraws)
		redraw(&request->results.text, request->results.fd, &table, &request->drawn_lines,
		       is_final);
	results_flush_unless_cancelled(&request->results, &request->interruption.cancellation);
}

/*
 * Prints what was counted between `earlier`, which was read at the time `*last`, and `now`. It then
 * moves `now` into `earlier`, and updates `*last`.
 */
static void show_interval(struct request *request, struct counts *now, struct counts *earlier,
			  uint64_t start, uint64_t *last)
{
	uint64_t time = clock_ns(CLOCK_MONOTONIC);
	scoped(release_counts) struct counts added;
	init_counts(request, &added);
	counts_add_run(&added, now);
	counts_subtract(&added, earlier);
	added.runs = 0;
	scoped_free char *heading = xasprintf("%s%.3f s to %.3f s:\n", *last > start ? "\n" : "",
					      (double)(*last - start) / 1e9,
					      (double)(time - start) / 1e9);
	show(request, &added, heading, &(struct count_interval){ *last, time }, false);
	release_counts(earlier);
	*earlier = *now;
	*last = time;
}

/* Counts until the run is over, printing each interval, and sets `*ret` to the totals. */
static void count_until_done(struct request *request, struct foreground *run, struct counts *ret)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC), last = start,
		 next = request->interval ? start + request->interval : UINT64_MAX;
	struct counts now;
	init_counts(request, ret);
	while (!request->results.write_error && foreground_step(run, next)) {
		if (clock_ns(CLOCK_MONOTONIC) < next)
			continue;
		interruption_begin(&request->interruption, false);
		read_counts(request, run, &now);
		show_interval(request, &now, ret, start, &last);
		next = last + request->interval - (last - start) % request->interval;
		// The signal that has cancelled a table is still pending, and now stops the run.
		next = request->interruption.signal ? UINT64_MAX : next;
	}
	recorder_stop(run->recorders[0]);
	// A signal between two runs only ends the repeating, and must not cost the earlier runs.
	if (request->repeats < 0 || run->stop_signal)
		interruption_begin(&request->interruption, run->stop_signal);
	if (!request->interval) {
		read_counts(request, run, ret);
		return;
	}
	read_counts(request, run, &now);
	show_interval(request, &now, ret, start, &last);
}

static struct error *open_counters(void *argument, pid_t command)
{
	struct request *request = argument;
	return perf_counts_open(&request->counters, &request->setup.recorder.scope, command,
				request->grouping);
}

/* Returns whether any event was counted or, with `only_other`, counted in the row "(other)". */
static bool counts_any(const struct counts *counts, bool only_other)
{
	string_map_for_each (entry, &counts->by_identity) {
		const struct count_row *row = entry->value;
		if (row->count && !row->is_counter &&
		    (!only_other || (counts->counting->key_count && !row->has_keys)))
			return true;
	}
	return false;
}

static void print_totals(struct request *request, const struct counts *counts,
			 struct recorder_outcome *outcome)
{
	const struct recorder_options *options = &request->setup.recorder;
	// On a terminal each interval has replaced the one before, so the totals are printed too.
	if (!request->interval || (!request->json && can_redraw(request->results.fd))) {
		scoped_free char *heading = counts->runs ? xasprintf("%u run%s:\n", counts->runs,
								     plural(counts->runs)) :
							   xstrdup("");
		show(request, counts, heading, NULL, true);
	}
	if (request->interruption.signal) {
		warn(error_new("not all counts were printed, because of a signal: %s",
			       strsignal(request->interruption.signal)));
		summary_print_losses(options, &outcome->totals, "event");
		return;
	}
	outcome->totals.events = counts_any(counts, false);
	if (options->rules.count && !request->results.write_error)
		check_after_run(options, outcome, options->output.reader, NULL,
				"nothing was counted");
	summary_print_losses(options, &outcome->totals, "event");
	probe_method_summarise(&request->setup.method_choice, options, outcome);
	if (counts_any(counts, true))
		warn(error_new("there were more than %s keys, and the rest are in (other); %s",
			       count_format(counts->counting->max_rows).text,
			       counts->counting->max_rows < COUNT_ROWS_MAX ? "raise --max-keys" :
									     "count fewer keys"));
	for (size_t i = 0; i < request->counters.count; i++)
		if (request->counters.items[i].lacks_kernel)
			warn(error_new("'%s' leaves out what happened in the kernel; use sudo to "
				       "count that too",
				       request->counters.items[i].name));
	if (request->counters.is_scaled)
		warn(error_new("the hardware has fewer counters than were asked for, so those "
			       "counts are estimates"));
}

static void add_outcome(struct recorder_outcome *sum, const struct recorder_outcome *run)
{
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		sum->totals.lost[loss] += run->totals.lost[loss];
	sum->totals.all_lost += run->totals.all_lost;
	sum->totals.truncated += run->totals.truncated;
	sum->totals.unbinned += run->totals.unbinned;
	sum->has_gaps |= run->has_gaps;
	sum->longest_stop = MAX(sum->longest_stop, run->longest_stop);
	sum->probe_traps += run->probe_traps;
}

/* Adds the counts of one run to `all`. Without --repeat they are moved, which saves a copy. */
static void add_run(struct request *request, struct counts *all, struct counts *counts)
{
	if (request->repeats >= 0) {
		counts_add_run(all, counts);
		return;
	}
	*all = *counts;
	init_counts(request, counts);
}

/*
 * Counts once, or as often as --repeat says. The caller destroys `run`, which holds the last run.
 */
static struct error *count(struct request *request, struct foreground *run, int *status)
{
	struct recorder_options *options = &request->setup.recorder;
	scoped(release_counts) struct counts all;
	init_counts(request, &all);
	struct recorder_outcome outcome = { 0 }, run_outcome;
	struct error *err = NULL;
	for (bool runs_again = true; runs_again && !err;) {
		foreground_destroy(run);
		if (options->output.reader)
			reader_destroy(options->output.reader);
		options->output = (struct output_options){ OUTPUT_IN_MEMORY,
							   .reader = reader_create(NULL, NULL) };
		*run = (struct foreground){
			{ options }, warn, open_counters, request, .signal_fd = -1
		};
		if ((err = foreground_begin(run)))
			return err;
		if (!options->scope.command && !all.runs)
			print_note("counting; press Ctrl-C to stop");
		scoped(release_counts) struct counts counts;
		count_until_done(request, run, &counts);
		perf_counts_close(&request->counters);
		err = foreground_finish_recorder(run, 0, &run_outcome);
		int command_status = foreground_end_command(run);
		// A run that was cut short would spoil the mean.
		bool is_cut_short = run->stop_signal || request->interruption.signal ||
				    command_status == 128 + SIGINT;
		if (command_status && !is_cut_short && request->repeats >= 0)
			warn(error_new("run %u ended with status %d", all.runs + 1,
				       command_status));
		if (!is_cut_short || !all.runs) {
			add_run(request, &all, &counts);
			add_outcome(&outcome, &run_outcome);
		}
		runs_again = !is_cut_short && !request->interruption.signal &&
			     (!request->repeats || all.runs < request->repeats);
		*status = *status || (is_cut_short && !request->repeats) ? *status : command_status;
	}
	messages_end_recording();
	// In the other cases, count_until_done() has already let signals cancel the table.
	if (request->repeats >= 0 && !request->interruption.has_stopped)
		interruption_begin(&request->interruption, run->stop_signal);
	print_totals(request, &all, &outcome);
	if (request->interruption.signal)
		*status = 128 + request->interruption.signal;
	note_slow_detach(run);
	return err ? err : recorder_setup_check_strict(&request->setup, &outcome, *status);
}

int stat_run(char **args)
{
	struct request request = { RECORDER_SETUP_INIT, .repeats = -1 };
	struct recorder_options *options = &request.setup.recorder;
	options->rules.mode = RECORDER_COUNTS;
	options->rules.counting.max_rows = COUNT_ROWS_DEFAULT;
	options->buffer_size = RING_SIZE_MIN;
	struct foreground run = { .signal_fd = -1 };
	bool has_command = args_have_command(args);
	int status = 0;
	struct error *err = parse(&request, args);
	if (!err && !(err = recorder_setup_prepare(&request.setup, NULL)) &&
	    !(err = results_open(&request.results, request.output))) {
		err = count(&request, &run, &status);
		error_keep_first(&err, results_close(&request.results));
	}
	status = err ? fail_with_command(err, has_command || options->scope.command, &run) : status;
	foreground_destroy(&run);
	perf_counts_destroy(&request.counters);
	recorder_setup_destroy(&request.setup);
	scope_options_destroy(&options->scope);
	return status;
}
