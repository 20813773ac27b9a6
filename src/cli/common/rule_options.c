#include "cli/common/rule_options.h"

#include "base/units.h"
#include "rule/rule.h"

struct error *option_pids(void *target, const char *value)
{
	return number_list_parse(value, "PID", 1 << 22, false, target);
}

static struct error *select_events(void *rules, const char *value)
{
	return rules_add_selector(rules, value);
}

static struct error *filter_events(void *rules, const char *value)
{
	return rules_add_filter(rules, value);
}

static struct error *exclude_events(void *rules, const char *value)
{
	return rules_add_exclusions(rules, value);
}

static struct error *set_least_level(void *rules, const char *value)
{
	return rules_set_level(rules, value, false);
}

static struct error *set_only_level(void *rules, const char *value)
{
	return rules_set_level(rules, value, true);
}

static struct error *read_probes(void *rules, const char *value)
{
	return rules_read_probes(rules, value);
}

static struct error *add_fetch(void *rules, const char *value)
{
	return rules_add_fetch(rules, value);
}

static struct error *name_event(void *rules, const char *value)
{
	return rules_name_event(rules, value);
}

const struct option probe_options[] = {
	{ 0, "probes", "FILE", .apply = read_probes },
	{ 0, "fetch", "[NAME=]FETCH[:TYPE]", .apply = add_fetch },
	{ 0, "event-name", "NAME", .apply = name_event },
	{ 0 },
};

const struct option rule_options[] = {
	{ 'e', "event", "SELECTOR", .apply = select_events },
	{ 'f', "filter", "EXPR", .apply = filter_events },
	{ 'x', "exclude", "PATTERN", .apply = exclude_events },
	{ 0, "loglevel", "LEVEL", .apply = set_least_level },
	{ 0, "loglevel-only", "LEVEL", .apply = set_only_level },
	{ 0 },
};

static struct error *set_stacks(void *rules, const char *value)
{
	return stack_options_set_kinds(rules_latest_stacks(rules), value);
}

static struct error *set_unwinding(void *rules, const char *value)
{
	return stack_options_set_unwinding(rules_latest_stacks(rules), value);
}

static struct error *set_stack_size(void *rules, const char *value)
{
	return stack_options_set_size(rules_latest_stacks(rules), value);
}

const struct option stack_options[] = {
	{ 0, "stack", "[=user|kernel|both]", .apply = set_stacks },
	{ 0, "unwind", "cfi|fp", .apply = set_unwinding },
	{ 0, "stack-size", "SIZE", .apply = set_stack_size },
	{ 0 },
};
