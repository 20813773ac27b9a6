#include "cli/common/probe_method.h"

#include "cli/common/terminal.h"
#include "kernel/catalog.h"
#include "probe/probe_site.h"
#include "target/patchable.h"

/* The least that one of the kernel's traps costs, in nanoseconds. */
#define TRAP_COST UINT64_C(250)
/* The cost of all traps together from which the summary suggests patching. */
#define NOTABLE_COST (100 * NS_PER_MS)

struct error *option_probe_method(void *target, const char *value)
{
	bool patches = strcmp(value, "patch") == 0;
	*(enum probe_method *)target = patches ? PROBE_BY_PATCH : PROBE_BY_KERNEL;
	return patches || strcmp(value, "kernel") == 0 ?
		       NULL :
		       error_usage("'%s' is not a way to probe; use patch or kernel", value);
}

static bool rule_probes_files(const struct rule *rule)
{
	for (size_t i = 0; i < rule->names.probe_count; i++)
		if (rule->names.probes[i].target != PROBE_KERNEL)
			return true;
	return false;
}

static bool rules_probe_files(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rule_probes_files(&rules->items[i]))
			return true;
	return false;
}

/* Returns why the scope cannot be patched, or NULL. */
static const char *check_scope(const struct recorder_options *options)
{
	const struct scope_options *scope = &options->scope;
	if (!MACHINE_CAN_PATCH)
		return "weft patches code only on x86-64";
	if (scope->kind != SCOPE_COMMAND && scope->kind != SCOPE_PIDS)
		return "weft patches only a COMMAND or the processes of -p";
	scoped_free char *agent = NULL;
	error_destroy(preload_find_agent(&agent));
	if (!agent)
		return "weft's " AGENT_LIBRARY
		       " is missing, or in a directory that cannot be preloaded from";
	if (scope->kind == SCOPE_COMMAND)
		return command_why_unpatchable(
			*scope->command, scope->user,
			options->contexts.extra[DOMAIN_APPLICATIONS].counter_count);
	const char *reason = NULL;
	for (size_t i = 0; i < scope->pids.count && !reason; i++)
		reason = process_why_unpatchable((pid_t)scope->pids.items[i]);
	return reason;
}

/* Returns why patched probes could not give all that the options ask of them, or NULL. */
static const char *check_contexts(const struct recorder_options *options)
{
	const struct rules *rules = &options->rules;
	uint64_t wanted = options->contexts.set;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		if (rule_probes_files(rule) && rule->stacks.kinds == STACK_KERNEL)
			return "patched code has no kernel stack";
		wanted |= rule_probes_files(rule) ? filter_used_contexts(&rule->filter) : 0;
	}
	for (int i = 0; i < COUNT_FORMULAS; i++)
		wanted |= filter_used_contexts(&rules->counting.formulas[i].parsed);
	return wanted & ~CONTEXTS_OF_APPLICATIONS ||
			       options->contexts.extra[DOMAIN_KERNEL].counter_count ?
		       "a context that is asked for is one that only the kernel has" :
		       NULL;
}

struct error *probe_method_choose(enum probe_method asked, const struct recorder_options *options,
				  struct method_choice *ret)
{
	*ret = (struct method_choice){ 0 };
	if (asked == PROBE_BY_KERNEL || !rules_probe_files(&options->rules))
		return NULL;
	const struct scope_options *scope = &options->scope;
	struct error *kernel_err = asked == PROBE_BY_DEFAULT ? kernel_check_privileges() : NULL;
	bool has_kernel = asked == PROBE_BY_DEFAULT && !kernel_err;
	error_destroy(kernel_err);

	ret->why_not_patched = check_scope(options);
	if (has_kernel && !ret->why_not_patched)
		ret->why_not_patched = check_contexts(options);
	if (ret->why_not_patched && !has_kernel)
		return error_new("cannot patch the probes in, since %s; %s", ret->why_not_patched,
				 asked == PROBE_BY_PATCH ?
					 "use --probe-by kernel, as root" :
					 "the kernel's probes need root, so use sudo");
	// With -p, the kernel's probes have the advantage that they stop no thread.
	ret->methods = (struct probe_methods){
		!ret->why_not_patched && !(has_kernel && scope->kind == SCOPE_PIDS), !has_kernel,
		asked == PROBE_BY_PATCH ?
			"without --probe-by patch, root can use the kernel's probes for it" :
			"with sudo, weft can use the kernel's probes for it"
	};
	return NULL;
}

/* Counts the kernel's probes in files, and stores the first that patching was tried for. */
static size_t count_kernel_probes(const struct kernel_catalog *catalog,
				  const struct event_site **ret_first)
{
	size_t count = 0;
	for (size_t i = 0; catalog && i < catalog->sites.count; i++) {
		const struct event_site *site = &catalog->sites.items[i];
		if (!site->is_selected || site->source != &probe_source || !probe_of(site)->object)
			continue;
		count++;
		if (!*ret_first && probe_of(site)->why_unpatched)
			*ret_first = site;
	}
	return count;
}

void probe_method_summarise(const struct method_choice *choice,
			    const struct recorder_options *options,
			    const struct recorder_outcome *outcome)
{
	size_t patched = options->patched ? options->patched->patched.count : 0;
	const struct event_site *first = NULL;
	size_t trapped = count_kernel_probes(options->kernel, &first);
	if (patched && outcome->longest_stop)
		print_note("%s probe%s patched into the code, which stopped a process for %s",
			   count_format(patched).text, plural(patched),
			   duration_format((double)outcome->longest_stop).text);
	else if (patched)
		print_note("%s probe%s patched into the code", count_format(patched).text,
			   plural(patched));
	if (!trapped)
		return;

	scoped_text struct text why = { 0 };
	if (first) {
		scoped_free char *name =
			event_type_phase_name(event_site_type(first), PHASE_INSTANT);
		text_printf(&why, "; '%s' cannot be patched, since %s", name,
			    probe_of(first)->why_unpatched);
	} else if (choice->why_not_patched && options->scope.kind <= SCOPE_PIDS) {
		text_printf(&why, ", since %s", choice->why_not_patched);
	}
	print_note("%s probe%s placed by the kernel%s", count_format(trapped).text, plural(trapped),
		   text_string(&why));
	uint64_t cost = outcome->probe_traps * TRAP_COST;
	if (!patched && !first && cost >= NOTABLE_COST && !check_scope(options))
		print_note(
			"  their %s traps cost the traced processes %s or more; --probe-by patch "
			"is many times as fast, but stops a process for a moment",
			count_format(outcome->probe_traps).text,
			duration_format((double)cost).text);
}
