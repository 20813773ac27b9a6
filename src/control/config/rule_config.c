#include "control/config/rule_config.h"

#include <stdlib.h>

#include "control/config/config_codec.h"
#include "event/level.h"
#include "rule/rule.h"

const char *const rule_type_names[RULE_TYPES] = {
	"tracepoint",	      "syscall",  "probe", "function", "userspace-probe",
	"userspace-function", "selector",
};

void rule_config_copy(struct rule_config *into, const struct rule_config *from)
{
	*into = *from;
	into->name = string_copy(from->name);
	into->location = string_copy(from->location);
	into->filter = string_copy(from->filter);
	into->event_name = string_copy(from->event_name);
	into->directory = string_copy(from->directory);
	strings_copy(&into->exclusions, &from->exclusions);
	strings_copy(&into->fetches, &from->fetches);
	into->is_new = false;
}

void rule_config_destroy(struct rule_config *rule)
{
	rule_config_codec(CODEC_FREER, rule);
}

static bool have_same_set(const struct strings *a, const struct strings *b)
{
	bool same = true;
	for (size_t i = 0; i < a->count + b->count; i++)
		same &= i < a->count ? strings_have(b, a->items[i]) :
				       strings_have(a, b->items[i - a->count]);
	return same;
}

bool rule_config_equals(const struct rule_config *a, const struct rule_config *b)
{
	return a->type == b->type && string_equal(a->name, b->name) &&
	       string_equal(a->location, b->location) && string_equal(a->filter, b->filter) &&
	       string_equal(a->event_name, b->event_name) &&
	       have_same_set(&a->exclusions, &b->exclusions) &&
	       have_same_set(&a->fetches, &b->fetches) && a->level_test == b->level_test &&
	       (!a->level_test || a->level == b->level) && a->phase == b->phase &&
	       a->stacks.kinds == b->stacks.kinds && a->stacks.copy_size == b->stacks.copy_size &&
	       a->stacks.by_frame_pointers == b->stacks.by_frame_pointers;
}

void rule_config_describe(struct document *document, const struct rule_config *rule)
{
	scoped_free char *type = xasprintf("%s%s", rule_type_names[rule->type],
					   rule->phase == PHASE_ENTRY ? ":entry" :
					   rule->phase		      ? ":exit" :
									"");
	document_title(document, "name", rule->name);
	document_plain(document, " (");
	document_title(document, "type", type);
	document_text(document, "location", rule->location);
	document_text(document, "filter", rule->filter);
	document_strings(document, "exclusions", &rule->exclusions);
	document_text(document, "loglevel",
		      rule->level_test == LEVELS_AT_LEAST ? level_name(rule->level) : NULL);
	document_text(document, "loglevel_only",
		      rule->level_test == LEVELS_ONLY ? level_name(rule->level) : NULL);
	document_text(document, "stack", stack_kinds_names[rule->stacks.kinds & STACK_BOTH]);
	document_strings(document, "fetches", &rule->fetches);
	document_text(document, "event_name", rule->event_name);
	document_plain(document, ")");
}

struct error *user_location_parse(const char *text, struct user_location *ret)
{
	bool is_marker = text_has_prefix(text, "sdt:");
	const char *at = text + (is_marker || text_has_prefix(text, "elf:") ? strlen("sdt:") : 0);
	scoped_free char *path = probe_take_file(&at);
	// The provider and the symbol share the path's allocation.
	*ret = (struct user_location){ xasprintf("%s%s", path, at), .provider = NULL };
	char *rest = *at ? ret->path + strlen(path) + 1 : NULL;
	ret->path[strlen(path)] = '\0';
	ret->provider = is_marker ? strsep(&rest, ":") : NULL;
	ret->symbol = rest;
	if (*ret->path && rest && *rest)
		return NULL;
	free(take_ptr(&ret->path));
	return error_usage("'%s' is not a location in a file; write [elf:]PATH:SYMBOL or "
			   "sdt:PATH:PROVIDER:NAME",
			   text);
}

char *user_location_format(const struct user_location *parts)
{
	scoped_free char *path = probe_quote_file(parts->path, false);
	return parts->provider ? xasprintf("sdt:%s:%s:%s", path, parts->provider, parts->symbol) :
				 xasprintf("elf:%s:%s", path, parts->symbol);
}

struct rule_config *rule_parser_latest(struct rule_parser *rules)
{
	return rules->count ? &rules->items[rules->count - 1] : &rules->common;
}

void rule_parser_destroy(struct rule_parser *rules)
{
	rule_config_destroy(&rules->common);
	for (size_t i = 0; i < rules->count; i++)
		rule_config_destroy(&rules->items[i]);
	free(rules->items);
}

struct error *selector_domains(const char *selector, unsigned *ret)
{
	scoped(rules_destroy) struct rules rules = RULES_INIT;
	struct error *err = rules_add_selector(&rules, selector);
	*ret = rules_trace_applications(&rules) << DOMAIN_APPLICATIONS | rules_trace_kernel(&rules)
										 << DOMAIN_KERNEL;
	return err;
}

struct error *rule_parser_start_rule(void *argument, const char *value)
{
	struct rule_parser *rules = argument;
	struct rule_config *rule = array_push(rules->items, rules->count);
	rule_config_copy(rule, &rules->common);
	rule->type = RULE_SELECTOR;
	string_set(&rule->name, value);
	return selector_domains(value, &(unsigned){ 0 });
}

static struct error *add_filter(void *rules, const char *value)
{
	struct rule_config *rule = rule_parser_latest(rules);
	scoped(filter_destroy) struct filter alone = { 0 };
	scoped_free char *before = rule->filter;
	rule->filter = before ? xasprintf("(%s) && (%s)", before, value) : xstrdup(value);
	return filter_add(&alone, value);
}

static struct error *add_exclusions(void *rules, const char *value)
{
	struct rule_config *rule = rule_parser_latest(rules);
	// A selector's exclusions stay in one list, where a name takes the provider before it.
	(rule->type == RULE_SELECTOR ? strings_add : strings_split)(&rule->exclusions, value);
	return NULL;
}

static struct error *set_least_level(void *rules, const char *value)
{
	rule_parser_latest(rules)->level_test = LEVELS_AT_LEAST;
	return level_parse(value, &rule_parser_latest(rules)->level);
}

static struct error *set_only_level(void *rules, const char *value)
{
	rule_parser_latest(rules)->level_test = LEVELS_ONLY;
	return level_parse(value, &rule_parser_latest(rules)->level);
}

static struct error *set_stacks(void *rules, const char *value)
{
	return stack_options_set_kinds(&rule_parser_latest(rules)->stacks, value);
}

static struct error *set_unwinding(void *rules, const char *value)
{
	return stack_options_set_unwinding(&rule_parser_latest(rules)->stacks, value);
}

static struct error *set_stack_size(void *rules, const char *value)
{
	return stack_options_set_size(&rule_parser_latest(rules)->stacks, value);
}

static struct error *add_fetch(void *rules, const char *value)
{
	strings_add(&rule_parser_latest(rules)->fetches, value);
	return NULL;
}

static struct error *name_event(void *rules, const char *value)
{
	string_set(&rule_parser_latest(rules)->event_name, value);
	return NULL;
}

const struct option rule_parser_options[] = {
	{ 'e', "event", "SELECTOR", .apply = rule_parser_start_rule },
	{ 'f', "filter", "EXPR", .apply = add_filter },
	{ 'x', "exclude", "PATTERN[,PATTERN]", .apply = add_exclusions },
	{ 0, "exclude-name", "PATTERN", .apply = add_exclusions },
	{ 0, "loglevel", "LEVEL", .apply = set_least_level },
	{ 0, "loglevel-only", "LEVEL", .apply = set_only_level },
	{ 0, "stack", "[=user|kernel|both]", .apply = set_stacks },
	{ 0, "unwind", "cfi|fp", .apply = set_unwinding },
	{ 0, "stack-size", "SIZE", .apply = set_stack_size },
	{ 0, "fetch", "[NAME=]FETCH[:TYPE]", .apply = add_fetch },
	{ 'E', "event-name", "NAME", .apply = name_event },
	{ 0 },
};
