/* Rules, as the command line builds them: each -e, with the options that follow it. */
#pragma once

#include "base/error.h"
#include "event/context_options.h"
#include "event/selector.h"
#include "event/type.h"
#include "rule/filter_parser.h"
#include "rule/formula.h"
#include "runtime/filter/bind.h"

struct rule {
	const char *text; /* borrowed */
	struct patterns names;
	struct patterns exclusions;
	struct filter filter;
	int level_min;
	int level_max;
	struct stack_options stacks;
	struct strings fetches; /* ahead of the first selector, for every probe */
	/* In readers, for the names of events as they are printed. */
	struct strings printed;
	struct strings printed_exclusions;
	struct error *fault; /* of its selector, which may yet turn out to be such a name */
	struct strings unparsed_exclusions; /* and so may these */
	bool is_universal;
	bool is_trigger;  /* until rules_take_triggers() */
	bool is_preset;	  /* so a pattern that matches nothing is no mistake */
	bool lacks_state; /* its tracepoints do not bring the state of processes with them */
};

/* What is done with an event that a rule keeps. */
enum recorder_mode { RECORDER_RECORDS, RECORDER_COUNTS, RECORDER_NOTIFIES };

struct rules {
	enum recorder_mode mode;
	struct counting counting;
	struct rule common; /* the options ahead of the first selector */
	struct rule *items;
	size_t count;
	bool takes_printed_names; /* so its user must call rules_resolve_printed() */
};

#define RULES_INIT                             \
	{                                      \
		.common.level_max = LEVEL_LAST \
	}

void rules_destroy(struct rules *rules);

/* Starts a rule. */
struct error *rules_select(struct rules *rules, const char *selector);
/* Starts one for a trigger, to which the options ahead of the first do not apply. */
struct error *rules_select_trigger(struct rules *rules, const char *selector);
/* Moves those to rules of their own. */
void rules_take_triggers(struct rules *rules, struct rules *triggers);
/* Starts one with the probes that a file defines. */
struct error *rules_read_probes(struct rules *rules, const char *path);

/* These change the latest rule or, ahead of the first, every rule. */
struct error *rules_exclude(struct rules *rules, const char *patterns);
struct error *rules_filter(struct rules *rules, const char *expression);
struct error *rules_fetch(struct rules *rules, const char *fetch);
struct error *rules_name_event(struct rules *rules, const char *name);
struct error *rules_set_level(struct rules *rules, const char *level, bool only);
struct stack_options *rules_latest_stacks(struct rules *rules);
/* With no selector, makes this the only one. NULL selects every event of every source. */
void rules_finish(struct rules *rules, const char *selector);

/* Adds a rule of weft's own, which the options ahead of the first do not filter. */
void rules_add_preset(struct rules *rules, const char *selector);

static inline bool rule_reaches_kernel(const struct rule *rule)
{
	return rule->names.kernel.length || rule->names.probe_count;
}

bool rules_reach_applications(const struct rules *rules);
bool rules_reach_kernel(const struct rules *rules);
bool rules_have_filters(const struct rules *rules);

/* Gives every rule the stacks that were chosen as contexts, and the contexts those of the rules. */
struct contexts rules_settle_contexts(struct rules *rules, const struct context_options *options);

/* The contexts that their filters and formulas name. */
uint64_t filter_contexts(const struct filter *filter);
uint64_t rules_contexts(const struct rules *rules);

/* Whether it selects a type or, of a pair, the given half of it. */
bool rule_selects(const struct rule *rule, const struct event_type *type, enum phase phase);
/* Whether it selects the type, or either half of its pair. */
bool rule_reaches(const struct rule *rule, const struct event_type *type);
bool rule_excludes(const struct rule *rule, const struct event_type *type, enum phase phase);
bool rules_select_phase(const struct rules *rules, const struct event_type *type, enum phase phase);
bool rules_select_type(const struct rules *rules, const struct event_type *type);

/* A filter that names what only a pair's exit has decides there, and any other at the entry. */
enum filters { ENTRY_FILTERS = 1, EXIT_FILTERS = 2, ALL_FILTERS = 3 };

struct bind_request {
	const struct event_type
		*type; /* that rules are matched against; of a pair, its entry if that is known */
	const struct event_type *exit; /* may be NULL */
	enum phase phase;
	enum filters filters;
	const struct name_resolver *names;
};

/*
 * Makes one program, for the caller to destroy, of those filters of the rules that select this
 * half. It is empty if there are none. False if they are too long together.
 */
bool rules_bind(const struct rules *rules, const struct bind_request *request, struct program *ret);

/* The part of an exit's filters that runs at the entry. runtime/filter/bind.h says how they are
 * split. */
struct entry_part {
	struct program program; /* empty if nothing is carried */
	uint32_t carried_count;
};

/* As rules_bind(), for a pair's exit. The caller destroys the entry's program too. */
bool rules_bind_split(const struct rules *rules, const struct bind_request *request,
		      const struct name_resolver *entry_names, struct entry_part *ret_entry,
		      struct program *ret);
void program_destroy(struct program *program);
