#include <ctype.h>
#include <stdlib.h>

#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "event/context_choice.h"
#include "kernel/catalog.h"
#include "kernel/scheduler.h"
#include "shm/buffer.h"

struct request {
	struct session_options session;
	struct context_choice contexts;
	bool all;
	bool kernel;
	bool strict;
};

static struct error *set_cpus(void *cpus, const char *value)
{
	return numbers_parse(value, "CPU", CPU_LIMIT - 1, true, cpus);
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

#define AT(member) offsetof(struct request, member)

static const struct option scope_options[] = {
	{ 'p', "pid", "PID[,PID]", "these processes and their descendants", option_pids,
	  AT(session.scope.pids) },
	{ 0, "cgroup", "PATH", "the processes in and below a cgroup", option_text,
	  AT(session.scope.cgroup) },
	{ 'a', "all", NULL, "all of this user's processes; for root, everyone's", option_flag,
	  AT(all) },
	{ 0, "cpu", "LIST", "only events on these CPUs, such as 0-3,8", set_cpus,
	  AT(session.scope.cpus) },
	{ 'd', "duration", "TIME", "stop after this long, such as 10s", set_duration,
	  AT(session.scope.duration) },
	{ 0, "user", "NAME", "run COMMAND as this user", option_text, AT(session.scope.user) },
	{ 0 },
};

static const struct option recording_options[] = {
	{ 'k', "kernel", NULL, "add scheduling, interrupts and system calls", option_flag,
	  AT(kernel) },
	{ 'o', "output", "DIR", "a new or empty folder (weft-YYYYmmdd-HHMMSS)", option_text,
	  AT(session.output) },
	{ 't', "context", "NAME[,NAME]", "add to vpid and vtid; none drops those", set_contexts,
	  AT(contexts) },
	{ 0, "buffer-size", "SIZE", "for each CPU, such as 64M", set_buffer_size,
	  AT(session.buffer_size) },
	{ 0, "clock", "monotonic|fast", "fast is cheaper, but orders threads less exactly",
	  set_clock, AT(session.fast_clock) },
	{ 0, "block", "[=TIMEOUT]", "make COMMAND wait for room instead of losing events",
	  set_block, AT(session.block_ns) },
	{ 0, "strict", NULL, "fail if anything was lost", option_flag, AT(strict) },
	{ 0 },
};

static struct error *choose_scope(struct request *request, char **operands)
{
	struct scope_options *scope = &request->session.scope;
	scope->command = *operands ? operands : NULL;
	if ((scope->pids.count > 0) + (scope->cgroup != NULL) + request->all > 1)
		return error_usage("give only one of -p, --cgroup and -a");
	scope->kind = scope->pids.count ? SCOPE_PIDS :
		      scope->cgroup	? SCOPE_CGROUP :
		      request->all	? SCOPE_ALL :
		      scope->command	? SCOPE_COMMAND :
					  SCOPE_NONE;
	if (scope->kind == SCOPE_NONE)
		return error_usage("nothing to trace; give -- COMMAND, -p PID, --cgroup PATH or "
				   "-a");
	if (request->session.block_ns == UINT64_MAX && scope->command &&
	    isdigit((unsigned char)**operands) && scope->command[1] &&
	    strcmp(scope->command[1], "--") == 0)
		return error_usage("a timeout is joined to its option: --block=%s", *operands);
	if (scope->user && !scope->command)
		return error_usage("--user needs a COMMAND to run");
	if (request->session.block_ns && scope->kind != SCOPE_COMMAND)
		return error_usage("--block would stall processes that weft did not start; use it "
				   "with -- COMMAND alone");
	return NULL;
}

static struct error *parse(struct request *request, char **args)
{
	const struct option_group groups[] = {
		{ "Rules (ahead of the first -e, these apply to every rule)", rule_options,
		  &request->session.rules },
		{ "Probes (kprobe:, kretprobe:, uprobe:, uretprobe:, usdt:)", probe_options,
		  &request->session.rules },
		{ "Stacks", stack_options, &request->session.rules },
		{ "Scope", scope_options, request },
		{ "Recording", recording_options, request },
		{ 0 },
	};
	const struct usage usage = {
		"record",
		"[OPTION]... [-p PID | --cgroup PATH | -a] [-- COMMAND [ARG]...]",
		"Records the events of COMMAND and its descendants, or of another scope, into a\n"
		"trace. With no -e it records every application event. After another scope,\n"
		"COMMAND only sets the length.",
		groups,
		true,
	};
	struct error *err = options_parse(&usage, args);
	rules_finish(&request->session.rules, "*");
	if (request->kernel)
		rules_add_preset(&request->session.rules, KERNEL_ESSENTIALS);
	request->session.contexts =
		rules_settle_contexts(&request->session.rules, &request->contexts);
	return err ? err : choose_scope(request, args);
}

static void announce(const char *path)
{
	say("recording to %s; press Ctrl-C to stop", path);
}

static void keep_quiet(const char *path)
{
	(void)path;
}

static void show_progress(const struct totals *totals, bool awaits_descendants)
{
	progress_show("weft: %s event%s, %s, %s lost%s", count_format(totals->events).text,
		      plural(totals->events), size_format(totals->bytes).text,
		      count_format(totals->all_lost).text,
		      awaits_descendants ? "; waiting for descendants (Ctrl-C stops)" : "");
}

static void sum_up(const struct session_options *options, const struct outcome *outcome,
		   size_t slow_hooks)
{
	progress_end();
	summary_print(options, outcome);
	if (slow_hooks >= 40)
		say("the trace is complete; detaching from %s hooks may take the kernel up "
		    "to %zu s",
		    count_format(slow_hooks).text, slow_hooks / 8);
}

/* Gives the command's status, and sets failed if weft did. */
static int record(const struct request *request, bool *failed)
{
	const struct session_options *options = &request->session;
	const struct foreground_hooks hooks = {
		.warn = warn,
		.started = options->scope.command ? keep_quiet : announce,
		.progress = show_progress,
		.finished = sum_up,
	};
	advise_on_spelling(&options->rules);
	struct outcome outcome;
	struct error *err = foreground_run(options, &hooks, &outcome);
	free(outcome.path);
	if (err) {
		int status = fail(err);
		*failed = outcome.has_trace || !outcome.status;
		return *failed ? status : outcome.status;
	}

	bool incomplete = outcome.totals.all_lost || outcome.totals.cut ||
			  outcome.totals.unreadable || outcome.has_gaps;
	if (request->strict && incomplete)
		say("the trace is not complete, and --strict was given");
	*failed = outcome.write_failed || (request->strict && incomplete && !outcome.status);
	return *failed ? EXIT_FAILURE : outcome.status;
}

static struct error *open_catalog(struct kernel_catalog *catalog,
				  const struct session_options *options)
{
	const struct scope_options *scope = &options->scope;
	struct catalog_request request = { &options->rules, DEPTH_SITES, &scope->pids,
					   scope->command && scope->kind == SCOPE_COMMAND ?
						   *scope->command :
						   NULL };
	struct error *err = kernel_catalog_init(catalog, &request);
	return err ? err : kernel_catalog_settle(catalog, warn);
}

static bool names_command(char **args)
{
	while (*args && strcmp(*args, "--") != 0)
		args++;
	return *args && args[1];
}

int record_run(char **args)
{
	struct request request = { .session.rules = RULES_INIT };
	// As with env, weft's own failures must not look like the command's.
	bool has_command = names_command(args);
	struct error *err = parse(&request, args);
	struct kernel_catalog kernel;
	if (!err && rules_reach_kernel(&request.session.rules)) {
		request.session.kernel = &kernel;
		err = open_catalog(&kernel, &request.session);
	}
	if (!err)
		err = summary_foresee(&request.session);
	has_command |= request.session.scope.command != NULL;
	bool failed = err;
	int status = err ? fail(err) : record(&request, &failed);
	if (request.session.kernel)
		kernel_catalog_destroy(&kernel);
	rules_destroy(&request.session.rules);
	free(request.session.scope.pids.items);
	free(request.session.scope.cpus.items);
	return failed && has_command ? EXIT_WEFT_FAILED : status;
}
