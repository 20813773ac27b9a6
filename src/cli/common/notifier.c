#include "cli/common/notifier.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cli/common/run_checks.h"
#include "cli/common/summary.h"
#include "cli/common/terminal.h"

static void announce_part(const char *path)
{
	print_note("wrote %s", path);
}

static void warn_of_damage(void *argument UNUSED, struct error *damage)
{
	warn(damage);
}

static void write_out(void *results)
{
	results_write_without_blocking(results);
}

/* Returns the captures of all triggers. The items are borrowed, so free only the array. */
static struct formulas all_captures(const struct triggers *triggers)
{
	struct formulas all = { 0 };
	for (size_t i = 0; i < triggers->count; i++)
		for (size_t j = 0; j < triggers->items[i].captures.count; j++)
			*array_push(all.items, all.count) = triggers->items[i].captures.items[j];
	return all;
}

struct error *notifier_prepare(struct notifier *notifier, bool shows_hits)
{
	struct recorder_options *options = &notifier->setup.recorder;
	struct reader *reader = reader_create(warn_of_damage, NULL);
	options->rules.mode = RECORDER_NOTIFIES;
	options->output = (struct output_options){ OUTPUT_IN_MEMORY, .reader = reader };
	for (size_t i = 0; i < notifier->triggers.count; i++)
		if (!notifier->triggers.items[i].action_count)
			error_destroy(trigger_add_action(&notifier->triggers.items[i],
							 SYNTAX_RECORD, "notify"));

	struct formulas captures = all_captures(&notifier->triggers);
	struct error *err = recorder_setup_prepare(&notifier->setup, &captures);
	free(captures.items);
	// This process evaluates the captures, and the filters that tell several triggers apart, so
	// the events must carry the contexts that those use.
	options->contexts.set |=
		triggers_contexts(&notifier->triggers) |
		(notifier->triggers.count > 1 ? rules_used_contexts(&options->rules) : 0);
	if (err || (err = results_open(&notifier->results, notifier->output)))
		return err;
	struct printer printer = { reader, NULL, notifier->json, wants_colour(notifier->results.fd),
				   .stacks = { reader,
					       .keeps_mangling = notifier->keeps_mangling } };
	return dispatcher_create(
		&(struct dispatcher_options){ &options->rules, &notifier->triggers, reader, printer,
					      &notifier->results.text, shows_hits,
					      .on_part = announce_part, .write_out = write_out,
					      .argument = &notifier->results },
		&notifier->dispatcher);
}

void notifier_destroy(struct notifier *notifier)
{
	dispatcher_destroy(notifier->dispatcher);
	triggers_destroy(&notifier->triggers);
	recorder_setup_destroy(&notifier->setup);
}

uint64_t notifier_work(struct notifier *notifier, const struct recorder *notifying,
		       struct recorder *recording)
{
	uint64_t next = dispatcher_work(notifier->dispatcher, notifying, recording);
	results_write_without_blocking(&notifier->results);
	return notifier->results.text.length ? MIN(next, clock_ns(CLOCK_MONOTONIC) + NS_PER_MS) :
					       next;
}

/*
 * Writes the remaining notifications, waiting for a slow reader. Once the user has asked to stop,
 * it gives up after a second without progress. Returns the number of lines that it dropped.
 */
static uint64_t write_remaining(struct results *results, struct foreground *run)
{
	uint64_t last_progress = clock_ns(CLOCK_MONOTONIC), lines = 0;
	while (results->text.length &&
	       (!run->stop_signal || clock_ns(CLOCK_MONOTONIC) < last_progress + NS_PER_S)) {
		size_t before = results->text.length;
		results_write_without_blocking(results);
		if (results->text.length < before)
			last_progress = clock_ns(CLOCK_MONOTONIC);
		else
			foreground_wait(run, clock_ns(CLOCK_MONOTONIC) + NS_PER_MS);
	}
	for (; results->text.length; results->text.length--)
		lines += results->text.data[results->text.length - 1] == '\n';
	return lines;
}

struct error *notifier_finish(struct notifier *notifier, struct foreground *run, size_t index,
			      struct recorder_outcome *ret)
{
	messages_end_recording();
	struct error *err = foreground_finish_recorder(run, index, ret);
	dispatcher_finish(notifier->dispatcher, index ? run->recorders[0] : NULL);
	uint64_t unwritten = write_remaining(&notifier->results, run);
	bool output_is_open = !notifier->results.write_error;
	error_keep_first(&err, results_close(&notifier->results));
	if (!output_is_open && !index)
		return err;

	struct formulas captures = all_captures(&notifier->triggers);
	check_after_run(&notifier->setup.recorder, ret, notifier->setup.recorder.output.reader,
			&captures, index ? "no trigger fired" : "nothing was seen");
	free(captures.items);
	summary_print_losses(&notifier->setup.recorder, &ret->totals,
			     index ? "notification" : "event");
	struct dispatcher_totals totals = dispatcher_totals(notifier->dispatcher);
	ret->has_gaps |= totals.not_printed || unwritten;
	if (totals.not_printed || unwritten)
		warn(error_new("%s line%s dropped, since the output was not read in time",
			       count_format(totals.not_printed + unwritten).text,
			       totals.not_printed + unwritten == 1 ? " was" : "s were"));
	if (totals.too_large)
		warn(error_new("%s capture%s did not fit the %d bytes that one event's captures "
			       "may take together; the first was '%s'; capture less",
			       count_format(totals.too_large).text, plural(totals.too_large),
			       CAPTURES_SIZE_MAX, totals.first_too_large));
	if (totals.not_run)
		warn(error_new("a trigger's program was not run %s time%s, since too many were "
			       "running; give a --rate-policy",
			       count_format(totals.not_run).text, plural(totals.not_run)));
	if (totals.not_delayed)
		warn(error_new("the actions of %s firing%s were dropped, since too many were "
			       "waiting; give a --rate-policy",
			       count_format(totals.not_delayed).text, plural(totals.not_delayed)));
	return err;
}
