#include "cli/common/recorder_setup.h"

#include <ctype.h>
#include <stdlib.h>

#include "cli/common/rule_advice.h"
#include "cli/common/run_checks.h"
#include "cli/common/terminal.h"

static struct error *set_cpus(void *cpus, const char *value)
{
	return number_list_parse(value, "CPU", CPU_LIMIT - 1, true, cpus);
}

static struct error *set_duration(void *target, const char *value)
{
	uint64_t *duration = target;
	struct error *err = duration_parse(value, duration);
	return err || *duration ? err : error_usage("the duration must be more than 0");
}

static struct error *set_contexts(void *choice, const char *value)
{
	return contexts_parse(value, choice);
}

static struct error *set_buffer_size(void *target, const char *value)
{
	uint64_t *size = target;
	struct error *err = size_parse(value, size);
	if (!err && (*size < RING_SIZE_MIN || *size > RING_SIZE_MAX))
		return error_usage("--buffer-size must be from 4k to 1G, not '%s'", value);
	return err;
}

#define AT(member) .offset = offsetof(struct recorder_setup, member)

const struct option scope_options[] = {
	{ 'p', "pid", "PID[,PID]", option_pids, AT(recorder.scope.pids) },
	{ 0, "cgroup", "PATH", option_text, AT(recorder.scope.cgroup) },
	{ 'a', "all", NULL, option_flag, AT(all) },
	{ 0, "cpu", "LIST", set_cpus, AT(recorder.scope.cpus) },
	{ 'd', "duration", "TIME", set_duration, AT(recorder.scope.duration) },
	{ 0, "user", "NAME", option_text, AT(recorder.scope.user) },
	{ 0, "preload", "LIST", option_preloads, AT(recorder.scope.preload.preloads) },
	{ 0, "probe-by", "patch|kernel", option_probe_method, AT(probe_method) },
	{ 0, "no-lttng-compat", NULL, option_flag, AT(recorder.scope.preload.keeps_lttng) },
	{ 0 },
};

const struct option buffer_options[] = {
	{ 't', "context", "NAME[,NAME]", set_contexts, AT(contexts) },
	{ 0, "buffer-size", "SIZE", set_buffer_size, AT(recorder.buffer_size) },
	{ 0, "strict", NULL, option_flag, AT(strict) },
	{ 0 },
};

struct error *recorder_setup_choose_scope(struct recorder_setup *setup, char **operands)
{
	struct scope_options *scope = &setup->recorder.scope;
	scope->command = *operands ? operands : NULL;
	if ((scope->pids.count > 0) + (scope->cgroup != NULL) + setup->all > 1)
		return error_usage("give only one of -p, --cgroup and -a");
	scope->kind = scope->pids.count ? SCOPE_PIDS :
		      scope->cgroup	? SCOPE_CGROUP :
		      setup->all	? SCOPE_ALL :
		      scope->command	? SCOPE_COMMAND :
					  SCOPE_NONE;
	if (scope->kind == SCOPE_NONE)
		return error_usage(
			"nothing to trace; give -- COMMAND, -p PID, --cgroup PATH or -a");
	if (setup->recorder.block_ns == UINT64_MAX && scope->command &&
	    isdigit((unsigned char)**operands) && scope->command[1] &&
	    strcmp(scope->command[1], "--") == 0)
		return error_usage("join the timeout to its option, as in --block=%s", *operands);
	if (scope->user && !scope->command)
		return error_usage("--user needs a COMMAND to run");
	if (scope->preload.preloads && scope->kind != SCOPE_COMMAND)
		return error_usage("--preload is for the COMMAND that is traced; to trace one "
				   "later, start it with 'weft run --preload'");
	if (setup->recorder.block_ns && scope->kind != SCOPE_COMMAND)
		return error_usage("--block would stall processes that weft did not start; use it "
				   "with -- COMMAND alone");
	return NULL;
}

bool args_have_command(char **args)
{
	while (*args && strcmp(*args, "--") != 0)
		args++;
	return *args && args[1];
}

static struct error *build_catalog(struct recorder_setup *setup)
{
	struct recorder_options *options = &setup->recorder;
	const struct scope_options *scope = &options->scope;
	struct error *err =
		probe_method_choose(setup->probe_method, options, &setup->method_choice);
	if (err)
		return err;
	struct catalog_request request = { &options->rules, DEPTH_ADDRESSES, &scope->pids,
					   scope->command && scope->kind == SCOPE_COMMAND ?
						   *scope->command :
						   NULL,
					   setup->method_choice.methods };
	setup->has_catalog = true;
	if ((err = kernel_catalog_init(&setup->catalog, &request)) ||
	    (err = kernel_catalog_finalise(&setup->catalog, warn)))
		return err;
	options->kernel = kernel_catalog_needs_tracer(&setup->catalog) ? &setup->catalog : NULL;
	options->patched = setup->catalog.patched.count ? &setup->catalog : NULL;
	// Patched probes write to the applications' buffers, which then need room for their stacks.
	for (size_t i = 0; i < setup->catalog.patched.count; i++)
		for (int phase = 0; phase <= PHASE_COMPLETE; phase++)
			options->contexts.extra[DOMAIN_APPLICATIONS].stacks |=
				setup->catalog.patched.items[i].events[phase].stacks.kinds &
				STACK_USER;
	return NULL;
}

struct error *recorder_setup_prepare(struct recorder_setup *setup, const struct formulas *captures)
{
	struct recorder_options *options = &setup->recorder;
	options->contexts = rules_merge_contexts(&options->rules, &setup->contexts);
	struct error *err = rules_trace_kernel(&options->rules) ? build_catalog(setup) : NULL;
	if (!err && !(err = check_before_run(options, captures)))
		advise_on_spelling(&options->rules);
	if (!err)
		messages_begin_recording();
	return err;
}

void recorder_setup_destroy(struct recorder_setup *setup)
{
	if (setup->has_catalog)
		kernel_catalog_destroy(&setup->catalog);
	if (setup->recorder.output.reader)
		reader_destroy(setup->recorder.output.reader);
	rules_destroy(&setup->recorder.rules);
}

void scope_options_destroy(struct scope_options *scope)
{
	free(scope->pids.items);
	free(scope->cpus.items);
}

int fail_with_command(struct error *err, bool has_command, const struct foreground *run)
{
	int status = fail(err);
	if (run && run->has_failed && run->command.status)
		return run->command.status;
	return has_command ? EXIT_WEFT_FAILED : status;
}

struct error *recorder_setup_check_strict(const struct recorder_setup *setup,
					  const struct recorder_outcome *outcome, int status)
{
	const struct totals *totals = &outcome->totals;
	if (!setup->strict || !(totals->all_lost || totals->truncated || totals->unreadable ||
				totals->stacks || totals->unnamed || outcome->has_gaps))
		return NULL;
	struct error *err = error_new("the trace is not complete, and --strict was given");
	if (status)
		fail(take_ptr(&err));
	return err;
}

void note_slow_detach(const struct foreground *run)
{
	size_t slow_hooks = 0;
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX && run->recorders[i]; i++)
		slow_hooks += recorder_count_slow_hooks(run->recorders[i]);
	if (slow_hooks >= 40)
		print_note("the trace is complete; detaching from %s hooks may take the kernel up "
			   "to %zu s",
			   count_format(slow_hooks).text, slow_hooks / 8);
}
