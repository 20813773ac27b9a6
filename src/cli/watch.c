#include "cli/commands.h"
#include "cli/common/exclusions.h"
#include "cli/common/terminal.h"
#include "cli/common/watching.h"
#include "kernel/sources/scheduler.h"

struct request {
	struct watching watching;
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
	{ 0, "capture", "EXPR", add_capture, AT(watching.triggers) },
	{ 0, "rate-policy", "POLICY", set_policy, AT(watching.triggers) },
	{ 'k', "kernel", NULL, option_flag, AT(kernel) },
	{ 'o', "output", "FILE", option_text, AT(watching.output) },
	{ 0, "no-demangle", NULL, option_flag, AT(watching.keeps_mangling) },
	{ 0, "json", NULL, option_flag, AT(watching.json) },
	{ 0 },
};

static struct error *parse(struct request *request, char **args)
{
	struct tracing *tracing = &request->watching.tracing;
	struct rules *rules = &tracing->recorder.rules;
	const struct option_group groups[] = {
		{ rule_options, rules },
		{ probe_options, rules },
		{ stack_options, rules },
		{ scope_options, tracing },
		{ watch_options, request },
		{ buffer_options, tracing },
		{ 0 },
	};
	struct error *err = options_parse(&(struct usage){ "watch", groups, true }, args);
	rules_add_default(rules, "*");
	if (request->kernel)
		rules_add_preset(rules, KERNEL_ESSENTIALS);
	err = err ? err : exclusions_check_all(rules);
	return err ? err : tracing_choose_scope(tracing, args);
}

static struct error *watch(struct watching *watching, struct foreground *run, int *status)
{
	struct error *err = foreground_begin(run);
	if (err)
		return err;
	if (!watching->tracing.recorder.scope.command)
		say("watching; press Ctrl-C to stop");
	for (uint64_t next = 0; !watching->results.code && foreground_step(run, next);)
		next = watching_work(watching, run->recorders[0], NULL);
	recorder_stop(run->recorders[0]);
	struct recorder_outcome outcome;
	err = watching_finish(watching, run, 0, &outcome);
	*status = foreground_end_command(run);
	tracing_tell_of_detaching(run);
	return err ? err : tracing_check_strictly(&watching->tracing, &outcome, *status);
}

int watch_run(char **args)
{
	struct request request = { .watching.tracing = TRACING_INIT };
	struct watching *watching = &request.watching;
	*array_push(watching->triggers.items, watching->triggers.count) = (struct trigger){ 0 };
	struct foreground run = { { &watching->tracing.recorder }, warn, .signal_fd = -1 };
	bool has_command = names_command(args);
	int status = 0;
	struct error *err = parse(&request, args);
	if (!err && !(err = watching_prepare(watching, false)))
		err = watch(watching, &run, &status);
	status = err ? tracing_fail(err, has_command || watching->tracing.recorder.scope.command,
				    &run) :
		       status;
	foreground_destroy(&run);
	watching_destroy(watching);
	scope_options_destroy(&watching->tracing.recorder.scope);
	return status;
}
