#include "cli/summary.h"

#include <stdlib.h>

#include "base/file.h"
#include "cli/advice.h"
#include "cli/terminal.h"
#include "ctf/reader.h"
#include "expr/review.h"
#include "kernel/catalog.h"
#include "symbols/notes.h"

static void read_scope(const struct scope_options *scope, struct declared_list *declared)
{
	scoped_free char *program = scope->kind == SCOPE_COMMAND ? program_find(scope->command[0]) :
								   NULL;
	if (program)
		error_destroy(notes_read_file(declared, program));
	for (size_t i = 0; i < scope->pids.count; i++)
		error_destroy(notes_read_process(declared, scope->pids.items[i]));
}

static void warn_of_contexts(const struct session_options *options)
{
	uint64_t offered =
		(options->kernel ? CONTEXTS_OF_KERNEL : 0) |
		(rules_reach_applications(&options->rules) ? CONTEXTS_OF_APPLICATIONS : 0);
	for (uint64_t missing = options->contexts.set & ~offered; missing;)
		warn(error_new("the context '%s' is not recorded, since only %s events have it",
			       context_table[contexts_take(&missing)].name,
			       options->kernel ? "applications'" : "the kernel's"));
	for (int domain = 0; domain < DOMAINS; domain++)
		if (options->contexts.later[domain].counter_count &&
		    !(offered & CONTEXT_BIT(domain == DOMAIN_KERNEL ? CONTEXT_PID : CONTEXT_IP)))
			warn(error_new("the context '%s' is not recorded, since only %s events "
				       "have it",
				       options->contexts.later[domain].counters->name,
				       domain == DOMAIN_KERNEL ? "the kernel's" : "applications'"));
	for (const struct rule *rule = options->rules.items;
	     rule < options->rules.items + options->rules.count; rule++) {
		if (!rule->stacks.halves &&
		    (rule->stacks.by_frame_pointers || rule->stacks.copy_size) && !rule->is_preset)
			warn(error_new("--unwind and --stack-size do nothing without --stack"));
		else if (rule->stacks.halves == STACK_KERNEL && !options->kernel)
			warn(error_new("applications' events have no kernel stack"));
	}
}

static void warn_of_kernel_rules(const struct session_options *options,
				 const struct declared_list *declared)
{
	const struct rules *rules = &options->rules;
	bool only_preset = true;
	for (size_t i = 0; i < rules->count; i++)
		only_preset &= rules->items[i].is_preset || !rule_reaches_kernel(&rules->items[i]);
	if (only_preset && rules_have_filters(rules) && !declared->count)
		warn(error_new("-f does not apply to what -k adds; for system calls, write -e "
			       "'syscall:*' -f ..."));

	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	kernel_catalog_types(options->kernel, false, &types, &count);
	for (size_t i = 0; i < declared->count; i++)
		*array_push(types, count) = &declared->items[i]->type;
	advise_on_kernel_exclusions(rules, types, count);
}

struct error *summary_foresee(const struct session_options *options)
{
	warn_of_contexts(options);

	scoped(declared_list_destroy) struct declared_list declared = { 0 };
	if (rules_reach_applications(&options->rules) &&
	    (options->kernel || rules_have_filters(&options->rules)))
		read_scope(&options->scope, &declared);
	if (options->kernel)
		warn_of_kernel_rules(options, &declared);
	// A name that is missing here may yet be a plugin's or a descendant's.
	return rules_check_filters(&options->rules,
				   (const struct event_type *const *)declared.items, declared.count,
				   false);
}

static void explain_emptiness(const struct session_options *options, const struct outcome *outcome,
			      const struct declared_list *declared, bool has_unmatched,
			      size_t reached)
{
	size_t selected = 0;
	for (size_t i = 0; i < declared->count; i++)
		selected += rules_select_type(&options->rules, &declared->items[i]->type);
	const char *disable = getenv("WEFT_DISABLE");
	bool is_command = options->scope.kind == SCOPE_COMMAND;
	if (options->kernel)
		say("the trace %s: no selected event %s%s",
		    outcome->totals.events ? "has only the state that it began with" : "is empty",
		    rules_have_filters(&options->rules) ? "passed the filters" :
							  "occurred in scope",
		    options->scope.cpus.count ? " on the CPUs that --cpu names" : "");
	else if (is_command && disable && *disable && strcmp(disable, "0") != 0)
		say("the trace is empty because WEFT_DISABLE is set");
	else if (reached && rules_have_filters(&options->rules))
		say("the trace is empty: no event passed the filters");
	else if (options->scope.cpus.count && (selected || !declared->count))
		say("the trace is empty: no selected event was emitted on the CPUs that --cpu "
		    "names");
	else if (selected)
		say("the trace is empty: the rules select %zu declared event%s, but none was "
		    "reached%s",
		    selected, plural(selected),
		    is_command ? "" : ", or the process has WEFT_DISABLE or another WEFT_RUNDIR");
	else if (declared->count)
		say("the trace is empty: %s; 'weft events' lists them",
		    has_unmatched ? "the rules name none of the declared events" :
				    "levels or exclusions rule out all the declared events");
	else if (is_command)
		say("the trace is empty: '%s' declares no events, and no library or descendant "
		    "emitted one that was selected",
		    options->scope.command[0]);
	else
		say("the trace is empty: no process in scope emitted a selected event; 'weft "
		    "events' "
		    "lists what running processes declare");
}

/* Compares the rules with what was recorded, and with what the traced programs declare. */
static void review_rules(const struct session_options *options, const struct outcome *outcome)
{
	scoped(declared_list_destroy) struct declared_list declared = { 0 };
	if (rules_reach_applications(&options->rules))
		read_scope(&options->scope, &declared);
	struct reader *reader = reader_create(NULL, NULL);
	error_destroy(reader_add(reader, outcome->path));
	size_t recorded;
	const struct event_type *const *from_trace = reader_types(reader, &recorded);

	scoped_free const struct event_type **types = NULL;
	size_t count = 0;
	for (size_t i = 0; i < recorded + declared.count; i++)
		*array_push(types, count) = i < recorded ? from_trace[i] :
							   &declared.items[i - recorded]->type;
	if (options->kernel)
		kernel_catalog_types(options->kernel, true, &types, &count);
	bool has_unmatched = advise_on_patterns(&options->rules, types, count);
	// Excluded events are not in the trace, so only declarations can show a mistake.
	if (declared.count)
		advise_on_exclusions(&options->rules, types, count);
	// Only the trace has the enums' labels.
	struct error *flaw = rules_check_filters(&options->rules, from_trace, recorded, false);
	if (flaw || (flaw = rules_check_filters(&options->rules, types, count, true)))
		warn(flaw);
	if (outcome->totals.events == outcome->totals.of_state && !outcome->totals.all_lost)
		explain_emptiness(options, outcome, &declared, has_unmatched, recorded);
	reader_destroy(reader);
}

void summary_print(const struct session_options *options, const struct outcome *outcome)
{
	const struct totals *totals = &outcome->totals;
	// An event that had no place in a catalog may have been the one that a pattern was for.
	if (!totals->lost[LOSS_NO_BUFFER] && !totals->lost[LOSS_CATALOG_FULL] &&
	    !outcome->write_failed)
		review_rules(options, outcome);
	say("recorded %s event%s (%s) in %s; %s lost", count_format(totals->events).text,
	    plural(totals->events), size_format(totals->bytes).text, outcome->path,
	    totals->all_lost ? count_format(totals->all_lost).text : "none");
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		if (totals->lost[loss])
			say("  %s lost because %s (%s); %s", count_format(totals->lost[loss]).text,
			    loss_cause(loss)->reason, loss_cause(loss)->name,
			    loss_cause(loss)->remedy);
	if (totals->cut)
		say("  %s cut to fit an event (64 KiB)%s or a span that is filtered at its exit%s",
		    count_format(totals->cut).text,
		    options->kernel ? ", a string in the kernel (4 KiB)" : "",
		    options->kernel ? "" : "; record smaller fields");
	if (totals->unreadable)
		say("  %s had a field that could not be read (unreadable), which is marked so",
		    count_format(totals->unreadable).text);
	if (totals->clamped)
		say("  %s given a later time, to keep each stream in order",
		    count_format(totals->clamped).text);
}
