/* A rule as a user gave it to a background session or a trigger, in LTTng's form or in weft's. */
#pragma once

#include "base/document.h"
#include "base/options.h"
#include "base/strings.h"
#include "event/context_options.h"
#include "runtime/event/field_type.h"

enum rule_type {
	RULE_TRACEPOINT,
	RULE_SYSCALL,
	RULE_PROBE,
	RULE_FUNCTION,
	RULE_USER_PROBE,
	RULE_USER_FUNCTION,
	RULE_SELECTOR, /* weft's own, with -e */
	RULE_TYPES
};

extern const char *const rule_type_names[RULE_TYPES];

enum level_test { LEVELS_ALL, LEVELS_AT_LEAST, LEVELS_ONLY };

/* All zeros is ready. */
struct rule_config {
	enum rule_type type;
	char *name;	/* a pattern, the name of a probe's event, or a selector */
	char *location; /* of a probe */
	char *filter;
	struct strings exclusions;
	enum level_test level_test;
	int level;
	enum phase phase; /* of a system call, if it is not for both */
	struct stack_options stacks;
	struct strings fetches;
	char *event_name;
	char *directory; /* from which its files are found */
	bool is_disabled;
	bool is_new; /* so a warning about it is news; a copy is not */
};

void rule_config_copy(struct rule_config *into, const struct rule_config *from);
void rule_config_destroy(struct rule_config *rule);
bool rule_config_equals(const struct rule_config *a, const struct rule_config *b);
/* Adds the rule's settings to the object that is open. */
void rule_config_describe(struct document *document, const struct rule_config *rule);

/* The place of a probe in a file: "[elf:]PATH:SYMBOL" or "sdt:PATH:PROVIDER:NAME". */
struct user_location {
	char *path;	/* which the others lie in, to free */
	char *provider; /* or NULL */
	char *symbol;
};

struct error *user_location_parse(const char *text, struct user_location *ret);
/* The reverse, for the caller to free. */
char *user_location_format(const struct user_location *parts);

/* Rules that are being read from a command line. Options ahead of the first -e go to common. */
struct rule_parser {
	struct rule_config common;
	struct rule_config *items;
	size_t count;
};

struct rule_config *rule_parser_latest(struct rule_parser *rules);
void rule_parser_destroy(struct rule_parser *rules);

/* For -e. */
struct error *rule_parser_start_rule(void *argument, const char *value);
/* The state is a struct rule_parser. */
extern const struct option rule_parser_options[];

#define DOMAIN_BIT(domain) (1U << (domain))
#define ALL_DOMAINS (DOMAIN_BIT(DOMAINS) - 1)

/* A bit for each domain that a selector reaches. */
struct error *selector_domains(const char *selector, unsigned *ret);
