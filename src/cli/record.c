/*
 * `weft record`, which writes events to a trace. With --on it runs a second recorder on the same
 * scope, whose events fire the triggers.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "cli/commands.h"
#include "cli/common/exclusions.h"
#include "cli/common/notifier.h"
#include "cli/common/summary.h"
#include "cli/common/terminal.h"
#include "kernel/sources/scheduler.h"

#define PROGRESS_PERIOD (250 * NS_PER_MS)
#define MAX_SIZE_MIN MIB
#define NOTIFICATION_RING_SIZE MIB

struct request {
	struct recorder_setup setup;
	struct notifier notifier;
	bool kernel;
	bool snapshot;
};

static struct error *set_clock(void *fast, const char *value)
{
	*(bool *)fast = strcmp(value, "fast") == 0;
	if (!*(bool *)fast && strcmp(value, "monotonic") != 0)
		return error_usage("'%s' is not a clock; use monotonic or fast", value);
	return NULL;
}

static struct error *set_block(void *timeout, const char *value)
{
	*(uint64_t *)timeout = UINT64_MAX;
	return value ? duration_parse(value, timeout) : NULL;
}

static struct error *set_max_size(void *size, const char *value)
{
	struct error *err = size_parse(value, size);
	return err || *(uint64_t *)size >= MAX_SIZE_MIN ?
		       err :
		       error_usage("--max-size must be at least 1M, not '%s'", value);
}

static struct error *start_trigger(void *argument, const char *value)
{
	struct request *request = argument;
	*array_push(request->notifier.triggers.items, request->notifier.triggers.count) =
		(struct trigger){ 0 };
	return rules_add_trigger(&request->setup.recorder.rules, value);
}

/*
 * Returns the trigger that the latest --on began, or NULL if there is none or a rule has followed.
 */
static struct trigger *latest_trigger(struct request *request)
{
	const struct rules *rules = &request->setup.recorder.rules;
	const struct triggers *triggers = &request->notifier.triggers;
	return rules->count && rules->items[rules->count - 1].is_trigger ?
		       &triggers->items[triggers->count - 1] :
		       NULL;
}

static struct error *refuse_without_trigger(const char *option)
{
	return error_usage("%s is for a trigger; give it after the trigger's --on", option);
}

static struct error *add_capture(void *request, const char *value)
{
	struct trigger *trigger = latest_trigger(request);
	return trigger ? trigger_add_capture(trigger, value) : refuse_without_trigger("--capture");
}

static struct error *add_action(void *request, const char *value)
{
	struct trigger *trigger = latest_trigger(request);
	return trigger ? trigger_add_action(trigger, SYNTAX_RECORD, value) :
			 refuse_without_trigger("--do");
}

static struct error *set_delay(void *request, const char *value)
{
	struct trigger *trigger = latest_trigger(request);
	return trigger ? duration_parse(value, &trigger->after) : refuse_without_trigger("--after");
}

static struct error *set_policy(void *request, const char *value)
{
	struct trigger *trigger = latest_trigger(request);
	return trigger ? rate_policy_parse(value, &trigger->policy) :
			 refuse_without_trigger("--rate-policy");
}

#define AT(member) .offset = offsetof(struct request, member)

static const struct option recording_options[] = {
	{ 'k', "kernel", NULL, option_flag, AT(kernel) },
	{ 'o', "output", "DIR", option_text, AT(setup.recorder.output.path) },
	{ 0, "snapshot", NULL, option_flag, AT(snapshot) },
	{ 0, "max-size", "SIZE", set_max_size, AT(setup.recorder.output.max_size) },
	{ 0, "clock", "monotonic|fast", set_clock, AT(setup.recorder.fast_clock) },
	{ 0, "block", "[=TIMEOUT]", set_block, AT(setup.recorder.block_ns) },
	{ 0 },
};

static const struct option trigger_options[] = {
	{ 0, "on", "SELECTOR", .apply = start_trigger },
	{ 0, "capture", "EXPR", .apply = add_capture },
	{ 0, "do", "ACTION", .apply = add_action },
	{ 0, "after", "TIME", .apply = set_delay },
	{ 0, "rate-policy", "POLICY", .apply = set_policy },
	{ 0, "json", NULL, option_flag, AT(notifier.json) },
	{ 0 },
};

static struct error *choose_output_form(struct request *request)
{
	struct recorder_options *options = &request->setup.recorder;
	const struct triggers *triggers = &request->notifier.triggers;
	if (!request->snapshot && triggers_have_action(triggers, ACTION_SNAPSHOT))
		return error_usage("the action 'snapshot' needs --snapshot");
	if (request->snapshot && triggers_have_action(triggers, ACTION_ROTATE))
		return error_usage(
			"with --snapshot there is nothing to rotate; use the action 'snapshot'");
	if (request->snapshot && options->block_ns)
		return error_usage("with --snapshot no buffer is ever full, so leave out --block");
	options->output.form = request->snapshot ? OUTPUT_SNAPSHOTS :
			       options->output.max_size ||
					       triggers_have_action(triggers, ACTION_ROTATE) ?
						   OUTPUT_CHUNKS :
						   OUTPUT_WHOLE;
	options->starts_paused = triggers_have_action(triggers, ACTION_START);
	return NULL;
}

static struct error *parse(struct request *request, char **args)
{
	struct rules *rules = &request->setup.recorder.rules;
	const struct option_group groups[] = {
		{ rule_options, rules },	{ probe_options, rules },
		{ stack_options, rules },	{ scope_options, &request->setup },
		{ recording_options, request }, { buffer_options, &request->setup },
		{ trigger_options, request },	{ 0 },
	};
	struct error *err = options_parse(&(struct usage){ "record", groups, true }, args);
	rules_take_triggers(rules, &request->notifier.setup.recorder.rules);
	rules_add_default(rules, "*");
	if (request->kernel)
		rules_add_preset(rules, KERNEL_ESSENTIALS);
	// Triggers have work to do even if nothing is recorded.
	if (!err && !request->notifier.setup.recorder.rules.count)
		err = exclusions_check_all(rules);
	if (!err && !(err = recorder_setup_choose_scope(&request->setup, args)))
		err = choose_output_form(request);
	request->notifier.setup.recorder.scope = request->setup.recorder.scope;
	request->notifier.setup.probe_method = request->setup.probe_method;
	request->notifier.setup.recorder.buffer_size =
		MAX(NOTIFICATION_RING_SIZE, request->setup.recorder.buffer_size);
	return err;
}

static void show_progress(const struct foreground *run)
{
	struct totals totals = output_totals(recorder_output(run->recorders[0]));
	const char *waiting = run->options[0]->scope.command && !run->command.pid ?
				      "; waiting for descendants (Ctrl-C stops)" :
				      "";
	if (run->options[0]->output.form == OUTPUT_SNAPSHOTS)
		progress_show("weft: keeping the newest events; %u snapshot%s so far%s",
			      totals.parts, plural(totals.parts), waiting);
	else
		progress_show("weft: %s event%s, %s, %s lost%s", count_format(totals.events).text,
			      plural(totals.events), size_format(totals.bytes).text,
			      count_format(totals.all_lost).text, waiting);
}

static void record_until_done(struct request *request, struct foreground *run)
{
	struct notifier *notifier = &request->notifier;
	uint64_t next_progress = clock_ns(CLOCK_MONOTONIC) + PROGRESS_PERIOD;
	for (uint64_t next = 0; foreground_step(run, next);) {
		next = notifier->dispatcher ?
			       notifier_work(notifier, run->recorders[1], run->recorders[0]) :
			       UINT64_MAX;
		// A trigger's final stop ends the run, unless that would end a COMMAND too.
		if (notifier->dispatcher && dispatcher_totals(notifier->dispatcher).is_stopped &&
		    !request->setup.recorder.scope.command && next == UINT64_MAX)
			break;
		scoped_free char *path = request->snapshot && run->wants_snapshot ?
						 recorder_rotate_or_snapshot(run->recorders[0]) :
						 NULL;
		run->wants_snapshot = false;
		if (path)
			print_note("wrote %s", path);
		if (clock_ns(CLOCK_MONOTONIC) >= next_progress) {
			show_progress(run);
			next_progress = clock_ns(CLOCK_MONOTONIC) + PROGRESS_PERIOD;
		}
	}
	progress_end();
	messages_end_recording();
}

/* Sets `*status` to the exit status, or to -1 after a write failure that has been reported. */
static struct error *record(struct request *request, struct foreground *run, int *status)
{
	const struct recorder_options *options = &request->setup.recorder;
	struct error *err = foreground_begin(run);
	if (err)
		return err;
	const char *path = output_path(recorder_output(run->recorders[0]));
	if (!options->scope.command)
		print_note("recording to %s%s; press Ctrl-C to stop", path,
			   request->snapshot ? " at SIGUSR2 and at the end" : "");
	record_until_done(request, run);

	struct recorder_outcome outcome, notified = { 0 };
	recorder_stop(run->recorders[0]);
	if (run->recorders[1]) {
		recorder_stop(run->recorders[1]);
		err = notifier_finish(&request->notifier, run, 1, &notified);
	}
	error_keep_first(&err, foreground_finish_recorder(run, 0, &outcome));
	*status = foreground_end_command(run);
	summary_print(options, &outcome, recorder_output(run->recorders[0]));
	probe_method_summarise(&request->setup.method_choice, options, &outcome);
	note_slow_detach(run);
	outcome.has_gaps |= notified.totals.all_lost || notified.has_gaps;
	if (!err)
		err = recorder_setup_check_strict(&request->setup, &outcome, *status);
	*status = outcome.write_failed ? -1 : *status;
	return err;
}

int record_run(char **args)
{
	struct request request = { RECORDER_SETUP_INIT, .notifier.setup = RECORDER_SETUP_INIT };
	struct foreground run = { { &request.setup.recorder }, warn, .signal_fd = -1 };
	bool has_command = args_have_command(args);
	int status = 0;
	struct error *err = parse(&request, args);
	if (!err && request.notifier.triggers.count) {
		run.options[1] = &request.notifier.setup.recorder;
		err = notifier_prepare(&request.notifier, true);
	}
	if (!err && !(err = recorder_setup_prepare(&request.setup, NULL)))
		err = record(&request, &run, &status);
	has_command |= request.setup.recorder.scope.command != NULL;
	status = err	     ? fail_with_command(err, has_command, &run) :
		 status >= 0 ? status :
		 has_command ? EXIT_WEFT_FAILED :
			       EXIT_FAILURE;
	foreground_destroy(&run);
	notifier_destroy(&request.notifier);
	recorder_setup_destroy(&request.setup);
	scope_options_destroy(&request.setup.recorder.scope);
	return status;
}
