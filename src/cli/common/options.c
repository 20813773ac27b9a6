#include "cli/common/options.h"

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
	{ 0, "probes", "FILE", "start a rule with the definitions in a file", read_probes, 0 },
	{ 0, "fetch", "[NAME=]FETCH[:TYPE]",
	  "one more field, such as '+8($arg1):u32' or 'file->f_flags'", add_fetch, 0 },
	{ 0, "event-name", "NAME", "what to call the probe's event", name_event, 0 },
	{ 0 },
};

const struct option rule_options[] = {
	{ 'e', "event", "SELECTOR", "start a rule: PROVIDER:NAME, kernel:NAME, syscall:NAME",
	  select_events, 0 },
	{ 'f', "filter", "EXPR", "keep the events for which this is true", filter_events, 0 },
	{ 'x', "exclude", "PATTERN", "leave these names out", exclude_events, 0 },
	{ 0, "loglevel", "LEVEL", "at least this severe", set_least_level, 0 },
	{ 0, "loglevel-only", "LEVEL", "exactly this severe", set_only_level, 0 },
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
	{ 0, "stack", "[=user|kernel|both]", "add the call stack", set_stacks, 0 },
	{ 0, "unwind", "cfi|fp", "by the files' tables, or faster by frame pointers", set_unwinding,
	  0 },
	{ 0, "stack-size", "SIZE", "the most of a user's stack to unwind (32k)", set_stack_size,
	  0 },
	{ 0 },
};
