#include "cli/common/run_checks.h"

#include <stdlib.h>

#include "base/path.h"
#include "binary/event_notes.h"
#include "cli/common/rule_advice.h"
#include "cli/common/terminal.h"
#include "ctf/read/reader.h"
#include "kernel/catalog.h"
#include "rule/rule_check.h"

/* Returns the catalog of the recorder's kernel events and probes, or NULL if it has none. */
static const struct kernel_catalog *catalog_of(const struct recorder_options *options)
{
	return options->kernel ? options->kernel : options->patched;
}

/* Reads the events that the scope's COMMAND or -p processes declare, as far as they can be read. */
static void read_scope(const struct scope_options *scope, struct declared_events *declared)
{
	scoped_free char *program = scope->kind == SCOPE_COMMAND ? program_find(scope->command[0]) :
								   NULL;
	if (program)
		error_destroy(declared_events_read_file(declared, program));
	for (size_t i = 0; i < scope->pids.count; i++)
		error_destroy(declared_events_read_process(declared, scope->pids.items[i]));
}

static void warn_of_contexts(const struct recorder_options *options)
{
	uint64_t available = (options->kernel ? CONTEXTS_OF_KERNEL : 0) |
			     (rules_trace_applications(&options->rules) || options->patched ?
				      CONTEXTS_OF_APPLICATIONS :
				      0);
	for (uint64_t missing = options->contexts.set & ~available; missing;)
		warn(error_new("the context '%s' is not recorded, since only %s events have it",
			       context_table[contexts_take(&missing)].name,
			       options->kernel ? "applications'" : "the kernel's"));
	for (int domain = 0; domain < DOMAIN_COUNT; domain++)
		if (options->contexts.extra[domain].counter_count &&
		    !(available & CONTEXT_BIT(domain == DOMAIN_KERNEL ? CONTEXT_PID : CONTEXT_IP)))
			warn(error_new(
				"the context '%s' is not recorded, since only %s events have it",
				options->contexts.extra[domain].counters->name,
				domain == DOMAIN_KERNEL ? "the kernel's" : "applications'"));
	for (const struct rule *rule = options->rules.items;
	     rule < options->rules.items + options->rules.count; rule++) {
		if (!rule->stacks.kinds &&
		    (rule->stacks.by_frame_pointers || rule->stacks.copy_size) && !rule->is_preset)
			warn(error_new("--unwind and --stack-size do nothing without --stack"));
		else if (rule->stacks.kinds == STACK_KERNEL && !options->kernel)
			warn(error_new("applications' events have no kernel stack"));
	}
}

static void warn_of_kernel_rules(const struct recorder_options *options,
				 const struct declared_events *declared)
{
	const struct rules *rules = &options->rules;
	bool only_preset = true;
	for (size_t i = 0; i < rules->count; i++)
		only_preset &= rules->items[i].is_preset || !rule_traces_kernel(&rules->items[i]);
	if (only_preset && rules_have_filters(rules) && !declared->count)
		warn(error_new("-f does not apply to what -k adds; for system calls, write -e "
			       "'syscall:*' -f ..."));

	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	kernel_catalog_types(catalog_of(options), false, &types, &count);
	for (size_t i = 0; i < declared->count; i++)
		*array_push(types, count) = &declared->items[i]->type;
	advise_on_kernel_exclusions(rules, types, count);
}

/* Checks the counting formulas and the captures against the selected types among `all`. */
static struct error *check_formulas(const struct rules *rules, const struct formulas *captures,
				    const struct event_type *const *all, size_t all_count,
				    bool check_names)
{
	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	for (size_t i = 0; i < all_count; i++)
		if (rules_select_type(rules, all[i]) ||
		    (all[i]->phase && rules_select_phase(rules, all[i], PHASE_EXIT)))
			*array_push(types, count) = all[i];
	struct error *err = NULL;
	for (int i = 0; i < COUNT_FORMULAS && !err; i++)
		if (rules->counting.formulas[i].text)
			err = formula_check(&rules->counting.formulas[i],
					    i == FORMULA_SUM  ? "--sum" :
					    i == FORMULA_HIST ? "--hist" :
								"--by",
					    i < COUNT_KEYS_MAX ? NEEDS_KEY : NEEDS_NUMBER, types,
					    count, check_names);
	for (size_t i = 0; captures && i < captures->count && !err; i++)
		err = formula_check(&captures->items[i], "--capture", NEEDS_ANYTHING, types, count,
				    check_names);
	return err;
}

struct error *check_before_run(const struct recorder_options *options,
			       const struct formulas *captures)
{
	const struct rules *rules = &options->rules;
	if (rules->mode != RECORDER_COUNTS)
		warn_of_contexts(options);

	scoped(declared_events_destroy) struct declared_events declared = { 0 };
	bool has_formulas = count_spec_has_formulas(&rules->counting) ||
			    (captures && captures->count);
	if (rules_trace_applications(rules) &&
	    (catalog_of(options) || rules_have_filters(rules) || has_formulas))
		read_scope(&options->scope, &declared);
	if (catalog_of(options))
		warn_of_kernel_rules(options, &declared);
	// Unknown names are no error yet, since a plugin or a descendant may declare them.
	struct error *err = rules_check_filters(
		rules, (const struct event_type *const *)declared.items, declared.count, false);
	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	for (size_t i = 0; i < declared.count; i++)
		*array_push(types, count) = &declared.items[i]->type;
	if (catalog_of(options))
		kernel_catalog_types(catalog_of(options), true, &types, &count);
	return err || !has_formulas ? err :
				      check_formulas(rules, captures, types, count,
						     !rules_trace_applications(rules));
}

/* If the real LTTng-UST may be why nothing was recorded, says so and returns true. */
static bool explain_real_lttng(const struct scope_options *scope, const char *empty_message)
{
	uint32_t pid = 0;
	for (size_t i = 0; i < scope->pids.count && !pid; i++)
		pid = process_has_real_lttng(scope->pids.items[i]) ? scope->pids.items[i] : 0;
	if (scope->kind == SCOPE_ALL)
		processes_with_real_lttng(&pid);
	if (pid) {
		print_note("%s: process %u is on the real LTTng-UST, whose events weft cannot "
			   "see; " REAL_LTTNG_ADVICE,
			   empty_message, pid);
		return true;
	}
	scoped_free char *program = scope->kind == SCOPE_COMMAND ? program_find(scope->command[0]) :
								   NULL;
	if (!program || !program_uses_lttng(program))
		return false;
	print_note("%s: '%s' is built for LTTng-UST, and %s", empty_message, scope->command[0],
		   scope->preload.keeps_lttng ?
			   "--no-lttng-compat left it on the real library" :
			   "either emitted no selected event, or loaded the real library, which "
			   "happens if it has an RPATH or is set-uid");
	return true;
}

static void explain_empty_result(const struct recorder_options *options,
				 const struct recorder_outcome *outcome,
				 const struct declared_events *declared, bool has_unmatched,
				 size_t seen_types, const char *empty_message)
{
	size_t selected = 0;
	for (size_t i = 0; i < declared->count; i++)
		selected += rules_select_type(&options->rules, &declared->items[i]->type);
	const char *disable = getenv("WEFT_DISABLE");
	bool is_command = options->scope.kind == SCOPE_COMMAND;
	if (catalog_of(options))
		print_note("%s: no selected event %s%s",
			   outcome->totals.events ? "the trace has only the initial state dump" :
						    empty_message,
			   rules_have_filters(&options->rules) ? "passed the filters" :
								 "occurred in scope",
			   options->scope.cpus.count ? " on the CPUs that --cpu names" : "");
	else if (is_command && disable && *disable && strcmp(disable, "0") != 0)
		print_note("%s because WEFT_DISABLE is set", empty_message);
	else if (!seen_types && explain_real_lttng(&options->scope, empty_message))
		return;
	else if (seen_types && rules_have_filters(&options->rules))
		print_note("%s: no event passed the filters", empty_message);
	else if (options->scope.cpus.count && (selected || !declared->count))
		print_note("%s: no selected event was emitted on the CPUs that --cpu names",
			   empty_message);
	else if (selected)
		print_note("%s: the rules select %zu declared event%s, but none was reached%s",
			   empty_message, selected, plural(selected),
			   is_command ? "" :
					", or the process has WEFT_DISABLE set or uses another "
					"WEFT_RUNDIR");
	else if (declared->count)
		print_note("%s: %s; 'weft events' lists them", empty_message,
			   has_unmatched ? "the rules name none of the declared events" :
					   "levels or exclusions rule out all the declared events");
	else if (seen_types)
		print_note("%s: the rules select %zu event%s, but none was reached", empty_message,
			   seen_types, plural(seen_types));
	else if (is_command)
		print_note("%s: '%s' declares no events, and no library or descendant emitted one "
			   "that was selected",
			   empty_message, options->scope.command[0]);
	else
		print_note("%s: no process in scope emitted a selected event; 'weft events' lists "
			   "what running processes declare",
			   empty_message);
}

void check_after_run(const struct recorder_options *options, const struct recorder_outcome *outcome,
		     const struct reader *reader, const struct formulas *captures,
		     const char *empty_message)
{
	// After these losses some event types are unknown, and a pattern may have been for them.
	if (outcome->totals.lost[LOSS_NO_BUFFER] || outcome->totals.lost[LOSS_REGISTRY_FULL] ||
	    outcome->write_failed)
		return;
	scoped(declared_events_destroy) struct declared_events declared = { 0 };
	if (rules_trace_applications(&options->rules))
		read_scope(&options->scope, &declared);

	size_t recorded;
	const struct event_type *const *from_trace = reader_types(reader, &recorded);

	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	for (size_t i = 0; i < recorded + declared.count; i++)
		*array_push(types, count) = i < recorded ? from_trace[i] :
							   &declared.items[i - recorded]->type;
	if (catalog_of(options))
		kernel_catalog_types(catalog_of(options), true, &types, &count);
	bool has_unmatched = advise_on_patterns(&options->rules, types, count);
	// Excluded events are not in the trace, so only declarations can show a mistake.
	if (declared.count)
		advise_on_exclusions(&options->rules, types, count);
	// The trace's types are checked first, since only they have the labels of enums.
	struct error *err = rules_check_filters(&options->rules, from_trace, recorded, false);
	if (err ||
	    (err = rules_check_filters(&options->rules, types, count,
				       !event_types_have_unwritten(types, count))) ||
	    (err = check_formulas(&options->rules, captures, types, count, true)))
		warn(err);
	if (outcome->totals.events == outcome->totals.state_dump_events &&
	    !outcome->totals.all_lost)
		explain_empty_result(options, outcome, &declared, has_unmatched, recorded,
				     empty_message);
}
