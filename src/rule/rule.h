/*
 * Rules say which events to trace. A rule is a selector, with the exclusions, filter, levels and
 * stacks that go with it: on the command line, each -e and the options that follow it. Options
 * before the first -e apply to every rule. An event is kept if any rule selects it and that rule's
 * filter accepts it.
 */
#pragma once

#include "base/error.h"
#include "event/context_options.h"
#include "event/selector.h"
#include "event/type.h"
#include "rule/filter_parser.h"
#include "rule/formula.h"
#include "runtime/filter/bind.h"

/* One rule: a selector, and the options that apply to the events that it selects. */
struct rule {
	const char *text;      /* the selector or the probe file's path, as typed; it is borrowed */
	struct patterns names; /* what the selector matches */
	struct patterns exclusions;
	struct filter filter;
	/* The range of levels of the application events to select. Lower is more severe. */
	int level_min;
	int level_max;
	struct stack_options stacks;
	/*
	 * The --fetch values that apply to every probe. Only the `common` rule of struct rules has
	 * any.
	 */
	struct strings fetches;
	/*
	 * When a trace is read, a rule may also name events as `weft view` prints them. These lists
	 * hold the printed names that the rule selects and excludes. rules_resolve_printed() fills
	 * them in.
	 */
	struct strings printed_names;
	struct strings printed_exclusions;
	/*
	 * Why the selector did not parse, or NULL. The error is not reported until the selector has
	 * turned out not to be a printed name either.
	 */
	struct error *selector_error;
	/* The exclusions that did not parse, which may also turn out to be printed names. */
	struct strings unparsed_exclusions;
	bool selects_everything; /* the rule selects every event of every source */
	bool is_trigger;	 /* the rule is a trigger's, until rules_take_triggers() moves it */
	/*
	 * Weft chose the rule and the user did not type it, so it is no error if a pattern matches
	 * nothing.
	 */
	bool is_preset;
	bool omits_statedump; /* selecting a tracepoint does not also select the state dump */
};

/*
 * What a recorder does with each event that its rules keep: write it to a trace, count it, or
 * deliver it at once to a reader such as a trigger.
 */
enum recorder_mode { RECORDER_RECORDS, RECORDER_COUNTS, RECORDER_NOTIFIES };

/* The rules of one recorder or one reader. Initialise them with RULES_INIT. */
struct rules {
	enum recorder_mode mode;
	struct count_spec counting; /* what to count, with RECORDER_COUNTS */
	struct rule common; /* the options before the first selector, which each rule inherits */
	struct rule *items;
	size_t count;
	/*
	 * Rules may name events as `weft view` prints them. The owner must then call
	 * rules_resolve_printed(), which also reports the selectors that did not parse.
	 */
	bool takes_printed_names;
};

#define RULES_INIT                             \
	{                                      \
		.common.level_max = LEVEL_LAST \
	}

void rules_destroy(struct rules *rules);

/* Adds a rule for `selector`, which may also be a probe definition. The rule borrows the string. */
struct error *rules_add_selector(struct rules *rules, const char *selector);

/*
 * Adds a rule for a trigger's `selector`. Unlike other rules, it does not inherit the options that
 * came before the first selector.
 */
struct error *rules_add_trigger(struct rules *rules, const char *selector);

/* Moves the rules that rules_add_trigger() added out of `rules` and into `triggers`. */
void rules_take_triggers(struct rules *rules, struct rules *triggers);

/* Adds one rule with all the probes that the file at `path` defines, one on each line. */
struct error *rules_read_probes(struct rules *rules, const char *path);

/*
 * The next three functions apply --exclude, --filter and --fetch to the latest rule or, if there is
 * none yet, to every rule to come.
 */
struct error *rules_add_exclusions(struct rules *rules, const char *patterns);
struct error *rules_add_filter(struct rules *rules, const char *expression);
struct error *rules_add_fetch(struct rules *rules, const char *fetch);

/* Gives the latest rule's event a `name`. That rule must be a single probe with no wildcard. */
struct error *rules_name_event(struct rules *rules, const char *name);

/*
 * Limits the latest rule to events that are at least as severe as `level` or, if `only`, to exactly
 * that level. If there is no rule yet, it applies to every rule to come.
 */
struct error *rules_set_level(struct rules *rules, const char *level, bool only);

/* Returns the stack options of the latest rule or, if there is none yet, of every rule to come. */
struct stack_options *rules_latest_stacks(struct rules *rules);

/*
 * If the user gave no selector, adds a rule for the default `selector`. A NULL `selector` selects
 * every event of every source.
 */
void rules_add_default(struct rules *rules, const char *selector);

/*
 * Adds a rule that weft chose on the user's behalf, as for -k. It inherits the options before the
 * first selector, except for their filter.
 */
void rules_add_preset(struct rules *rules, const char *selector);

/* Returns whether the rule has any pattern or probe whose events come from the kernel. */
static inline bool rule_traces_kernel(const struct rule *rule)
{
	return rule->names.kernel.length || rule->names.probe_count;
}

/* Returns whether any rule has a pattern for application events. */
bool rules_trace_applications(const struct rules *rules);

/* Returns whether any rule has a pattern or probe whose events come from the kernel. */
bool rules_trace_kernel(const struct rules *rules);

/* Returns whether any rule has a filter. */
bool rules_have_filters(const struct rules *rules);

/*
 * Returns the contexts that a recording's events must carry: those in `options`, the defaults, and
 * the stacks that any rule asks for. It also adds the stacks in `options` to every rule.
 */
struct contexts rules_merge_contexts(struct rules *rules, const struct context_options *options);

/* Returns a CONTEXT_BIT() for each context that the filter names as $ctx.NAME. */
uint64_t filter_used_contexts(const struct filter *filter);

/* Returns a CONTEXT_BIT() for each context that any rule's filter or any counting formula names. */
uint64_t rules_used_contexts(const struct rules *rules);

/*
 * Returns whether the rule selects `type` by its name and level, without regard to the filter. If
 * the type belongs to a pair, `phase` says whether the question is about its entry or its exit.
 */
bool rule_selects(const struct rule *rule, const struct event_type *type, enum phase phase);

/*
 * Returns whether the rule selects `type` or, if the type belongs to a pair, its entry or its exit.
 */
bool rule_selects_any_phase(const struct rule *rule, const struct event_type *type);

/*
 * Returns whether the rule's exclusions match the given `phase` of `type`, which must be an event
 * from the kernel or a probe.
 */
bool rule_excludes(const struct rule *rule, const struct event_type *type, enum phase phase);

/* Returns whether any rule selects the given `phase` of `type`. */
bool rules_select_phase(const struct rules *rules, const struct event_type *type, enum phase phase);

/* Returns whether any rule selects `type`, in the type's own phase. */
bool rules_select_type(const struct rules *rules, const struct event_type *type);

/*
 * Chooses which of the filters on a pair to compile: those that can run at the entry, those that
 * must wait for the exit, or all. A filter must wait if it names something that only the exit has,
 * such as `ret`.
 */
enum filter_phases { ENTRY_FILTERS = 1, EXIT_FILTERS = 2, ALL_FILTERS = 3 };

/* Says which event rules_bind() is to compile filters for. */
struct bind_request {
	/*
	 * The type that rules are matched against. For a pair, this is the entry's type if that is
	 * known.
	 */
	const struct event_type *type;
	const struct event_type *exit; /* the type of the pair's exit, or NULL */
	enum phase phase;	       /* the phase that a rule must select */
	enum filter_phases filters;
	const struct name_resolver *names; /* looks up the fields and contexts that filters name */
};

/*
 * Compiles into one program the filters of all the rules that select the requested event. The
 * program accepts an event if any of those filters does, and is empty if no rule applies. Returns
 * false if the filters are too long together. The caller destroys `*ret` in either case.
 */
bool rules_bind(const struct rules *rules, const struct bind_request *request,
		struct filter_program *ret);

/*
 * The part of an exit's filters that has to run at the pair's entry, because the pair saves only
 * the beginnings of the entry's long strings for its exit. runtime/filter/bind.h explains the
 * split.
 */
struct entry_part {
	/* The code to run at the entry; empty if nothing has to run there. */
	struct filter_program program;
	uint32_t carried_count; /* the number of results that the pair carries to its exit */
};

/*
 * Compiles the filters for a pair's exit into two programs: `*ret_entry` runs at the entry, on the
 * fields that it looks up through `entry_names`, and `*ret` runs at the exit. Returns false if the
 * filters are too long together. The caller destroys both programs in either case.
 */
bool rules_bind_split(const struct rules *rules, const struct bind_request *request,
		      const struct name_resolver *entry_names, struct entry_part *ret_entry,
		      struct filter_program *ret);

/* Frees the code of a program that rules_bind(), rules_bind_split() or formula_bind() compiled. */
void program_destroy(struct filter_program *program);
