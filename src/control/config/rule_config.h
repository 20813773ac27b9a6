/*
 * An event rule as a user gave it to a session or a trigger, in LTTng's form or as a selector. It
 * keeps the user's own text, so that it can be listed, compared and saved. recorder_plan.h turns it
 * into the `struct rule` that a recorder runs.
 */
#pragma once

#include "base/document.h"
#include "base/options.h"
#include "base/strings.h"
#include "event/context_options.h"
#include "runtime/event/field_type.h"

enum rule_type {
	RULE_TRACEPOINT,
	RULE_SYSCALL,
	RULE_PROBE,	    /* a kprobe */
	RULE_FUNCTION,	    /* a kernel function's entry and exit */
	RULE_USER_PROBE,    /* a uprobe or a USDT marker */
	RULE_USER_FUNCTION, /* a user-space function's entry and exit */
	RULE_SELECTOR,	    /* weft's own form, given with -e */
	RULE_TYPES
};

extern const char *const rule_type_names[RULE_TYPES];

/* How a rule compares an event's level with its own: not at all, at least as severe, or equal. */
enum level_test { LEVELS_ALL, LEVELS_AT_LEAST, LEVELS_ONLY };

/* A rule owns its strings. A zeroed rule has the default for every option. */
struct rule_config {
	enum rule_type type;
	char *name;	/* a pattern, the name of a probe's event, or a selector */
	char *location; /* where a probe is placed; only probes have one */
	char *filter;
	struct strings exclusions;
	enum level_test level_test;
	int level; /* the log level for `level_test`, unless that is LEVELS_ALL */
	/* PHASE_ENTRY or PHASE_EXIT selects only that phase of a system call. 0 selects both. */
	enum phase phase;
	struct stack_options stacks;
	struct strings fetches; /* the values of --fetch, which add fields to a probe's event */
	char *event_name;	/* what to call a probe's event, or NULL */
	char *directory;	/* the directory that relative paths in the rule start from */
	bool is_disabled;
	/* The user has just given the rule, so its problems are worth a warning or an error. */
	bool is_new;
};

/* Makes a deep copy, in which `is_new` is false. */
void rule_config_copy(struct rule_config *into, const struct rule_config *from);
void rule_config_destroy(struct rule_config *rule);
/*
 * Compares what two rules select and record. It ignores `directory`, `is_disabled`, `is_new`, and
 * the order of exclusions and fetches.
 */
bool rule_config_equals(const struct rule_config *a, const struct rule_config *b);
/* Adds the rule's settings as members of the object that is open in `document`. */
void rule_config_describe(struct document *document, const struct rule_config *rule);

/* The parts of a user-space probe's location, "[elf:]PATH:SYMBOL" or "sdt:PATH:PROVIDER:NAME". */
struct user_location {
	char *path;
	/* A USDT marker's provider, or NULL if the location is not a marker. */
	char *provider;
	char *symbol;
};

/*
 * Splits a location. All three parts share one allocation, which the caller frees as `ret->path`.
 */
struct error *user_location_parse(const char *text, struct user_location *ret);
/* Returns the text of a location, which the caller frees. */
char *user_location_format(const struct user_location *parts);

/*
 * Collects rules from a command line. Each -e starts a rule, to which the options after it apply.
 */
struct rule_parser {
	struct rule_config common; /* the options before the first -e, which every rule inherits */
	struct rule_config *items;
	size_t count;
};

/* Returns the rule that the next option applies to, which is `common` before the first -e. */
struct rule_config *rule_parser_latest(struct rule_parser *rules);
void rule_parser_destroy(struct rule_parser *rules);

/* Handles the option -e. `argument` is a `struct rule_parser`. */
struct error *rule_parser_start_rule(void *argument, const char *value);
/* The table of -e and the options that qualify it. The options fill in a `struct rule_parser`. */
extern const struct option rule_parser_options[];

/* A set of domains has one bit for each `enum domain`. */
#define DOMAIN_BIT(domain) (1U << (domain))
#define ALL_DOMAINS (DOMAIN_BIT(DOMAIN_COUNT) - 1)

/* Parses a selector, and sets `*ret` to the set of domains in which it can select events. */
struct error *selector_domains(const char *selector, unsigned *ret);
