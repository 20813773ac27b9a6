/* `weft watch`, which prints events as they happen. It is one trigger whose action is to notify. */
#include "cli/commands.h"
#include "cli/common/exclusions.h"
#include "cli/common/notifier.h"
#include "cli/common/terminal.h"
#include "kernel/sources/scheduler.h"

struct request {
	struct notifier notifier;
	bool kernel;
};

static struct error *add_capture(void *triggers, const char *value)
{
	return trigger_add_capture(((struct triggers *)triggers)->items, value);
}

static struct error *set_policy(void *triggers, const char *value)
{
	return rate_policy_parse(value, &((struct triggers *)triggers)->items->policy);
}

#define AT(member) .offset = offsetof(struct request, member)

static const struct option watch_options[] = {
	{ 0, "capture", "EXPR", add_capture, AT(notifier.triggers) },
	{ 0, "rate-policy", "POLICY", set_policy, AT(notifier.triggers) },
	{ 'k', "kernel", NULL, option_flag, AT(kernel) },
	{ 'o', "output", "FILE", option_text, AT(notifier.output) },
	{ 0, "no-demangle", NULL, option_flag, AT(notifier.keeps_mangling) },
	{ 0, "json", NULL, option_flag, AT(notifier.json) },
	{ 0 },
};

static struct error *parse(struct request *request, char **args)
{
	struct recorder_setup *setup = &request->notifier.setup;
	struct rules *rules = &setup->recorder.rules;
	const struct option_group groups[] = {
		{ rule_options, rules },
		{ probe_options, rules },
		{ stack_options, rules },
		{ scope_options, setup },
		{ watch_options, request },
		{ buffer_options, setup },
		{ 0 },
	};
	struct error *err = options_parse(&(struct usage){ "watch", groups, true }, args);
	rules_add_default(rules, "*");
	if (request->kernel)
		rules_add_preset(rules, KERNEL_ESSENTIALS);
	err = err ? err : exclusions_check_all(rules);
	return err ? err : recorder_setup_choose_scope(setup, args);
}

static struct error *watch(struct notifier *notifier, struct foreground *run, int *status)
{
	struct error *err = foreground_begin(run);
	if (err)
		return err;
	if (!notifier->setup.recorder.scope.command)
		print_note("watching; press Ctrl-C to stop");
	for (uint64_t next = 0; !notifier->results.write_error && foreground_step(run, next);)
		next = notifier_work(notifier, run->recorders[0], NULL);
	recorder_stop(run->recorders[0]);
	struct recorder_outcome outcome;
	err = notifier_finish(notifier, run, 0, &outcome);
	*status = foreground_end_command(run);
	probe_method_summarise(&notifier->setup.method_choice, &notifier->setup.recorder, &outcome);
	note_slow_detach(run);
	return err ? err : recorder_setup_check_strict(&notifier->setup, &outcome, *status);
}

int watch_run(char **args)
{
	struct request request = { .notifier.setup = RECORDER_SETUP_INIT };
	struct notifier *notifier = &request.notifier;
	*array_push(notifier->triggers.items, notifier->triggers.count) = (struct trigger){ 0 };
	struct foreground run = { { &notifier->setup.recorder }, warn, .signal_fd = -1 };
	bool has_command = args_have_command(args);
	int status = 0;
	struct error *err = parse(&request, args);
	if (!err && !(err = notifier_prepare(notifier, false)))
		err = watch(notifier, &run, &status);
	status = err ? fail_with_command(err, has_command || notifier->setup.recorder.scope.command,
					 &run) :
		       status;
	foreground_destroy(&run);
	notifier_destroy(notifier);
	scope_options_destroy(&notifier->setup.recorder.scope);
	return status;
}
