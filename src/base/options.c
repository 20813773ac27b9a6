#include "base/options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/nearest_name.h"
#include "base/strings.h"
#include "base/units.h"

struct found {
	const struct option *option;
	void *target;
};

static void (*help_printer)(const struct usage *usage);
static usage_inspector *inspector;
static void *inspector_argument;

void options_inspect(usage_inspector *inspect, void *argument)
{
	inspector = inspect;
	inspector_argument = argument;
}

void options_allow_help(void (*print_help)(const struct usage *usage))
{
	help_printer = print_help;
}

void options_forbid_help(void)
{
	help_printer = NULL;
}

bool option_value_is_optional(const struct option *option)
{
	return option->value && text_has_prefix(option->value, "[=");
}

static _Noreturn void print_names(const struct usage *usage)
{
	for (const struct option_group *group = usage->groups; group->options; group++)
		for (const struct option *option = group->options; option->name; option++)
			if (option->apply)
				printf(option->letter ? "--%s\n-%c\n" : "--%s\n", option->name,
				       option->letter);
	exit(EXIT_SUCCESS);
}

/*
 * Finds an option by `name` or, if that is NULL, by `letter`. The result's `option` is NULL if
 * there is none. The names that do not match are offered to `nearest`, which may be NULL.
 */
static struct found look_up(const struct usage *usage, const char *name, char letter,
			    struct nearest_name *nearest)
{
	for (const struct option_group *group = usage->groups; group->options; group++) {
		for (const struct option *option = group->options; option->name; option++) {
			if (name ? strcmp(name, option->name) == 0 : letter == option->letter)
				return (struct found){ option,
						       (char *)group->state + option->offset };
			if (nearest)
				nearest_consider(nearest, option->name);
		}
	}
	return (struct found){ 0 };
}

const struct option *options_find(const struct usage *usage, const char *name, char letter)
{
	return look_up(usage, name, letter, NULL).option;
}

static struct found find_option(const struct usage *usage, const char *name, char letter,
				struct nearest_name *nearest)
{
	if (help_printer && (name ? strcmp(name, "help") == 0 : letter == 'h')) {
		help_printer(usage);
		exit(EXIT_SUCCESS);
	}
	if (help_printer && name && strcmp(name, "list-options") == 0)
		print_names(usage);
	return look_up(usage, name, letter, nearest);
}

static struct error *point_to_help(const struct usage *usage, struct error *err)
{
	return error_advise(err, "'weft %s%s--help' lists them", usage->command,
			    *usage->command ? " " : "");
}

/*
 * `value` is the text that was joined to the option, or NULL. If the option needs a value and has
 * none, it takes the next argument, and `*at` advances.
 */
static struct error *apply_option(struct found found, const char *value, char ***at)
{
	const struct option *option = found.option;
	if (!option->apply)
		return error_usage("--%s is not supported: %s", option->name, option->refusal);
	if (value && !option->value)
		return error_usage("--%s takes no value", option->name);
	if (!value && option->value && !option_value_is_optional(option)) {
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
	struct nearest_name nearest = { .typed = name };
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
		// As in LTTng, "-o=DIR" means the same as "-oDIR".
		bool has_equals = letter[1] == '=';
		bool takes_rest = found.option->value || has_equals;
		struct error *err = apply_option(
			found, takes_rest && letter[1] ? letter + 1 + has_equals : NULL, at);
		if (err || takes_rest)
			return err;
	}
	return NULL;
}

struct error *options_parse(const struct usage *usage, char **args)
{
	if (inspector) {
		// Clear the inspector first, since it may call options_parse() itself.
		usage_inspector *inspect = inspector;
		inspector = NULL;
		inspect(usage, inspector_argument);
		exit(EXIT_SUCCESS);
	}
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

unsigned option_choose(const char *name, const char *choices, const char *value, struct error **err)
{
	scoped_free char *copy = xstrdup(choices);
	unsigned index = 0;
	for (char *rest = copy; rest; index++)
		if (!value || strcmp(strsep(&rest, "|"), value) == 0)
			return index;
	error_keep_first(err, error_usage("--%s takes %s, not '%s'", name, choices, value));
	return 0;
}

struct error *option_flag(void *target, const char *value)
{
	(void)value;
	*(bool *)target = true;
	return NULL;
}

struct error *option_text(void *target, const char *value)
{
	*(const char **)target = value ? value : "";
	return NULL;
}

struct error *option_add(void *target, const char *value)
{
	strings_add(target, value);
	return NULL;
}

struct error *option_ignore(void *target UNUSED, const char *value UNUSED)
{
	return NULL;
}

struct error *option_size(void *target, const char *value)
{
	return size_parse(value, target);
}

struct error *option_count(void *target, const char *value)
{
	return number_parse(value, target) ? NULL : error_usage("'%s' is not a number", value);
}

struct error *option_microseconds(void *target, const char *value)
{
	bool is_bare = !value[strspn(value, "0123456789")];
	scoped_free char *text = xasprintf("%s%s", value, is_bare ? "us" : "");
	struct error *err = duration_parse(text, target);
	*(uint64_t *)target /= 1000;
	return err;
}
