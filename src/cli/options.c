#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/nearest.h"
#include "base/units.h"
#include "expr/rule.h"

struct found {
	const struct option *option;
	void *target;
};

static bool value_is_optional(const struct option *option)
{
	return option->value && text_has_prefix(option->value, "[=");
}

static _Noreturn void print_help(const struct usage *usage)
{
	printf("Usage: weft %s %s\n\n%s\n", usage->command, usage->synopsis, usage->description);
	for (const struct option_group *group = usage->groups; group->title; group++) {
		printf("\n%s:\n", group->title);
		for (const struct option *option = group->options; option->name; option++) {
			int width = option->letter ? printf("  -%c, ", option->letter) :
						     printf("      ");
			width += printf("--%s%s%s", option->name,
					option->value && !value_is_optional(option) ? " " : "",
					option->value ? option->value : "");
			printf("%*s%s\n", width < 30 ? 30 - width : 1, "", option->help);
		}
	}
	exit(EXIT_SUCCESS);
}

/* By its name or, if that is NULL, its letter. The option is NULL if there is none. */
static struct found find_option(const struct usage *usage, const char *name, char letter,
				struct nearest *nearest)
{
	if (name ? strcmp(name, "help") == 0 : letter == 'h')
		print_help(usage);
	for (const struct option_group *group = usage->groups; group->title; group++) {
		for (const struct option *option = group->options; option->name; option++) {
			if (name ? strcmp(name, option->name) == 0 : letter == option->letter)
				return (struct found){ option,
						       (char *)group->state + option->offset };
			if (name)
				nearest_offer(nearest, option->name);
		}
	}
	return (struct found){ 0 };
}

static struct error *point_to_help(const struct usage *usage, struct error *err)
{
	return error_advise(err, "'weft %s --help' lists them", usage->command);
}

/* value is what was joined to the option. Without one, it may take the argument after *at. */
static struct error *apply_option(struct found found, const char *value, char ***at)
{
	const struct option *option = found.option;
	if (value && !option->value)
		return error_usage("--%s takes no value", option->name);
	if (!value && option->value && !value_is_optional(option)) {
		if (!(*at)[1])
			return error_usage("--%s needs %s", option->name, option->value);
		value = *++*at;
	}
	return option->apply(found.target, value);
}

static struct error *parse_long(const struct usage *usage, char ***at)
{
	const char *word = **at + 2;
	const char *equals = strchr(word, '=');
	scoped_free char *name = xstrndup(word, strcspn(word, "="));
	struct nearest nearest = { .typed = name };
	struct found found = find_option(usage, name, 0, &nearest);
	if (found.option)
		return apply_option(found, equals ? equals + 1 : NULL, at);
	struct error *err = error_usage("'--%s' is not an option", name);
	return nearest.best ? error_advise(err, "did you mean '--%s'?", nearest.best) :
			      point_to_help(usage, err);
}

static struct error *parse_letters(const struct usage *usage, char ***at)
{
	for (const char *letter = **at + 1; *letter; letter++) {
		struct found found = find_option(usage, NULL, *letter, NULL);
		if (!found.option)
			return point_to_help(usage, error_usage("'-%c' is not an option", *letter));
		bool takes_rest = found.option->value;
		struct error *err =
			apply_option(found, takes_rest && letter[1] ? letter + 1 : NULL, at);
		if (err || takes_rest)
			return err;
	}
	return NULL;
}

struct error *options_parse(const struct usage *usage, char **args)
{
	char **operand = args;
	bool only_operands = false;
	for (char **at = args; *at; at++) {
		const char *word = *at;
		struct error *err = NULL;
		if (only_operands || word[0] != '-' || !word[1]) {
			*operand++ = *at;
			only_operands |= usage->takes_command;
		} else if (strcmp(word, "--") == 0) {
			only_operands = true;
		} else {
			err = word[1] == '-' ? parse_long(usage, &at) : parse_letters(usage, &at);
		}
		if (err)
			return err;
	}
	*operand = NULL;
	return NULL;
}

struct error *option_flag(void *target, const char *value)
{
	(void)value;
	*(bool *)target = true;
	return NULL;
}

struct error *option_text(void *target, const char *value)
{
	*(const char **)target = value;
	return NULL;
}

struct error *option_pids(void *target, const char *value)
{
	return numbers_parse(value, "PID", 1 << 22, false, target);
}

static struct error *select_events(void *rules, const char *value)
{
	return rules_select(rules, value);
}

static struct error *filter_events(void *rules, const char *value)
{
	return rules_filter(rules, value);
}

static struct error *exclude_events(void *rules, const char *value)
{
	return rules_exclude(rules, value);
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
	return rules_fetch(rules, value);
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
	static const char *const names[] = {
		[STACK_USER] = "user", [STACK_KERNEL] = "kernel", [STACK_BOTH] = "both"
	};
	for (int halves = STACK_USER; halves <= STACK_BOTH; halves++) {
		rules_latest_stacks(rules)->halves = halves;
		if (strcmp(value ? value : "both", names[halves]) == 0)
			return NULL;
	}
	return error_usage("--stack takes user, kernel or both, not '%s'", value);
}

static struct error *set_unwinding(void *rules, const char *value)
{
	rules_latest_stacks(rules)->by_frame_pointers = strcmp(value, "fp") == 0;
	return strcmp(value, "fp") == 0 || strcmp(value, "cfi") == 0 ?
		       NULL :
		       error_usage("--unwind takes cfi or fp, not '%s'", value);
}

static struct error *set_stack_size(void *rules, const char *value)
{
	uint64_t size = 0;
	struct error *err = size_parse(value, &size);
	if (!err && (size < 256 || size > STACK_COPY_MAX))
		return error_usage("--stack-size must be from 256 to 128k, not '%s'", value);
	rules_latest_stacks(rules)->copy_size = size & ~7U;
	return err;
}

const struct option stack_options[] = {
	{ 0, "stack", "[=user|kernel|both]", "add the call stack", set_stacks, 0 },
	{ 0, "unwind", "cfi|fp", "by the files' tables, or faster by frame pointers", set_unwinding,
	  0 },
	{ 0, "stack-size", "SIZE", "the most of a user's stack to unwind (32k)", set_stack_size,
	  0 },
	{ 0 },
};
