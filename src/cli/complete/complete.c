/*
 * The hidden command behind the scripts in completion/:
 *
 *	weft __complete BREAKS BEFORE AFTER
 *
 * BREAKS holds the characters at which Readline breaks words, and BEFORE and AFTER are the line on
 * either side of the cursor. The output is what candidates_print() describes. If the cursor is in
 * another program's command line, it is instead "command" and the index of that line's first word.
 *
 * A command is run only as far as its call to options_parse(), which reveals its options and
 *applies none. What to suggest for a value or an operand follows from the option's name, from the
 * placeholder for its value, or from the synopsis in the man page.
 */
#include "cli/complete/complete.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/dir_listing.h"
#include "cli/common/help.h"
#include "cli/common/rule_options.h"
#include "cli/common/terminal.h"
#include "cli/complete/event_names.h"
#include "cli/lttng/subcommands.h"
#include "control/config/trigger_config.h"
#include "control/config/trigger_store.h"
#include "control/ipc/endpoint.h"
#include "event/level.h"
#include "record/common/recovery_manifest.h"

struct completion {
	const struct command_entry *commands;
	struct typed_line line;
	struct candidates candidates;
	size_t first; /* the index of the word after the command's name */

	/* The rest is learnt from the command and from the words on the line. */
	const struct usage *usage;
	const struct command_help *help;
	const struct option *option; /* the option whose value is being typed, or NULL */
	struct event_origins origins;
	size_t first_operand;	/* the index of the first operand, or 0 if there is none */
	size_t operands_before; /* the number of operands before the cursor */
	bool only_operands;	/* the options have ended before the cursor */
	bool has_kernel_option;
	bool has_syscall_option;
};

typedef void completer(struct completion *completion);

static void complete_files(struct completion *completion)
{
	completion->candidates.action = "files";
}

static void complete_directories(struct completion *completion)
{
	completion->candidates.action = "folders";
}

static void complete_selectors(struct completion *completion)
{
	suggest_selectors(&completion->candidates, &completion->origins);
}

static void complete_levels(struct completion *completion)
{
	for (int level = 0; level <= LEVEL_LAST; level++)
		suggest(&completion->candidates, "%s", level_name(level));
}

static void complete_pids(struct completion *completion)
{
	scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc");
	for (const char *name; (name = dir_next(listing));)
		if (strtoul(name, NULL, 10))
			suggest(&completion->candidates, "%s", name);
}

static void suggest_perf_events(struct candidates *candidates, const char *prefix)
{
	for (size_t i = 0; perf_event_spec_name(i); i++)
		suggest(candidates, "%s%s", prefix, perf_event_spec_name(i));
}

static void complete_counters(struct completion *completion)
{
	suggest_perf_events(&completion->candidates, "");
}

static void complete_contexts(struct completion *completion)
{
	struct candidates *candidates = &completion->candidates;
	for (int context = 0; context < CONTEXT_COUNT; context++)
		suggest(candidates, "%s", context_table[context].name);
	suggest_choices(candidates, "callstack-user|callstack-kernel");
	if (text_has_prefix(candidates->typed, "perf:thread:"))
		suggest_perf_events(candidates, "perf:thread:");
	else if (text_has_prefix(candidates->typed, "perf:cpu:"))
		suggest_perf_events(candidates, "perf:cpu:");
	else
		suggest_choices(candidates, "perf:thread:|perf:cpu:");
}

static void complete_sessions(struct completion *completion)
{
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	for (size_t i = 0; i < names.count; i++)
		suggest(&completion->candidates, "%s", names.items[i]);
}

static void complete_triggers(struct completion *completion)
{
	scoped(trigger_configs_destroy) struct trigger_configs triggers;
	struct error *err = trigger_configs_load(&triggers);
	for (size_t i = 0; !err && i < triggers.count; i++)
		suggest(&completion->candidates, "%s", triggers.items[i].base.name);
	error_destroy(err);
}

static void complete_killed_recorders(struct completion *completion)
{
	scoped(manifests_destroy) struct manifests manifests;
	manifests_read(&manifests);
	for (size_t i = 0; i < manifests.count; i++)
		suggest(&completion->candidates, "%s", manifests.items[i].name);
}

static void complete_conditions(struct completion *completion)
{
	for (int condition = CONDITION_EVENT; condition < CONDITIONS; condition++)
		suggest(&completion->candidates, "%s", condition_names[condition]);
}

static void complete_actions(struct completion *completion)
{
	for (int action = 0; action < ACTION_KINDS; action++)
		if (action_name(action, SYNTAX_ADD_TRIGGER))
			suggest(&completion->candidates, "%s",
				action_name(action, SYNTAX_ADD_TRIGGER));
}

static void complete_traces(struct completion *completion)
{
	complete_sessions(completion);
	suggest_paths(&completion->candidates, 0, NULL);
}

static void complete_events_operand(struct completion *completion)
{
	// The first operand of `weft events` may be a selector or a file.
	if (!completion->operands_before)
		complete_selectors(completion);
	suggest_paths(&completion->candidates, 0, "");
}

static void complete_kernel_functions(struct completion *completion)
{
	suggest_names_with_prefix(&completion->candidates, "kprobe:");
}

static void complete_lttng_names(struct completion *completion)
{
	if (completion->has_kernel_option)
		suggest_names_with_prefix(&completion->candidates,
					  completion->has_syscall_option ? "syscall:" : "kernel:");
	else
		suggest_application_events(&completion->candidates, &completion->origins);
}

/* Completes the words that the command's man page lists, such as its formats or its actions. */
static void complete_documented(struct completion *completion)
{
	for (const struct help_row *row = completion->help->rows; row->name; row++)
		if (row->kind == HELP_ITEM)
			suggest_choices(&completion->candidates, row->name);
}

static void complete_snapshot(struct completion *completion)
{
	if (completion->operands_before)
		complete_directories(completion);
	else
		complete_documented(completion);
}

/* Says how to complete a value or an operand. In a table, the first rule that applies is used. */
struct completion_rule {
	const char *key;
	completer *complete; /* may be NULL */
	const char *choices; /* fixed words as in "a|b|c", or NULL */
	bool is_list;	     /* the word is a list with commas, whose last item is completed */
	const char *command; /* the only command that the rule is for, or NULL for any */
};

/* The rules for an option's value. A key is the option's name, or the placeholder for its value. */
static const struct completion_rule value_rules[] = {
	{ "SELECTOR", .complete = complete_selectors },
	{ "exclude", .complete = complete_selectors },
	{ "START,END", .complete = complete_selectors },
	{ "FILE", .complete = complete_files },
	{ "DIR", .complete = complete_directories },
	{ "PATH", .complete = complete_files },
	{ "LEVEL", .complete = complete_levels },
	{ "LEVEL[..]", .complete = complete_levels },
	{ "pid", .complete = complete_pids, .is_list = true },
	{ "vpid", .complete = complete_pids, .is_list = true },
	{ "session", .complete = complete_sessions },
	{ "counter", .complete = complete_counters, .is_list = true },
	{ "context", .complete = complete_contexts, .choices = "none", .is_list = true },
	{ "CONTEXT", .complete = complete_contexts },
	{ "preload", .choices = "malloc|pthread|functions", .is_list = true },
	{ "do", .complete = complete_documented },
	{ "to", .complete = complete_documented },
	{ "rate-policy", .choices = "every:|once-after:|at-most-every:" },
	{ "weight", .choices = "off-cpu|duration" },
	{ "probe", .complete = complete_kernel_functions },
	{ "function", .complete = complete_kernel_functions },
	{ "condition", .complete = complete_conditions, .command = "add-trigger" },
	{ "action", .complete = complete_actions, .command = "add-trigger" },
	{ "type",
	  .choices = "user|kernel|syscall|syscall:entry|syscall:exit|kprobe|kretprobe|uprobe|"
		     "uretprobe",
	  .command = "add-trigger" },
	{ 0 },
};

/* The rules for operands. A rule applies if the command's synopsis contains its key. */
static const struct completion_rule operand_rules[] = {
	{ "", .command = "create" },
	{ "", .command = "load" },
	{ "", .complete = complete_killed_recorders, .command = "recover" },
	{ "", .complete = complete_triggers, .command = "remove-trigger" },
	{ "", .complete = complete_sessions, .command = "add-trigger" },
	{ "", .complete = complete_snapshot, .command = "snapshot" },
	{ "", .complete = complete_documented, .command = "regenerate" },
	{ "[TRACE]", .complete = complete_traces },
	{ "[TRIGGER]", .complete = complete_triggers },
	{ "SESSION", .complete = complete_sessions },
	{ "[SELECTOR]", .complete = complete_events_operand },
	{ "-e SELECTOR", .complete = complete_lttng_names, .is_list = true },
	{ 0 },
};

static bool rule_applies(const struct completion *completion, const struct completion_rule *rule)
{
	const struct option *option = completion->option;
	if (rule->command && strcmp(rule->command, completion->usage->command) != 0)
		return false;
	if (!option)
		return strstr(completion->help->synopsis, rule->key);
	return strcmp(rule->key, option->name) == 0 || strcmp(rule->key, option->value) == 0;
}

/* Completes by the first rule that applies in the table at `rule`. Returns false if none does. */
static bool complete_by_rules(struct completion *completion, const struct completion_rule *rule)
{
	struct candidates *candidates = &completion->candidates;
	while (rule->key && !rule_applies(completion, rule))
		rule++;
	if (rule->is_list && strchr(candidates->typed, ','))
		candidates->typed = strrchr(candidates->typed, ',') + 1;
	if (rule->choices)
		suggest_choices(candidates, rule->choices);
	if (rule->complete)
		rule->complete(completion);
	return rule->key;
}

static void complete_value(struct completion *completion)
{
	const char *placeholder = completion->option->value;
	// A placeholder such as "cfi|fp" spells out the choices.
	if (!complete_by_rules(completion, value_rules) && !strchr(placeholder, ':'))
		suggest_choices(&completion->candidates, placeholder);
}

static void complete_options(struct completion *completion)
{
	suggest_described(&completion->candidates, "--help", "Lists the options");
	for (const struct help_row *row = completion->help->rows; row->name; row++)
		if (row->kind == HELP_OPTION && options_find(completion->usage, row->name + 2, 0))
			suggest_described(&completion->candidates, row->name, row->text);
}

/*
 * Returns the option that takes a value in a word such as "--event=a" or "-kea", or NULL if there
 * is none. `*ret_joined` is then the value within the word, or NULL if the word has none.
 */
static const struct option *read_option(struct completion *completion, const char *word,
					const char **ret_joined)
{
	bool is_long = word[1] == '-';
	const char *end = word + strcspn(word, "=");
	scoped_free char *name = is_long ? xstrndup(word + 2, end - word - 2) : NULL;
	for (const char *letter = word + 1; *letter; letter++) {
		const struct option *option = options_find(completion->usage, name, *letter);
		if (option && option->value) {
			*ret_joined = is_long ? (*end ? end + 1 : NULL) :
						(letter[1] ? letter + 1 : NULL);
			return option;
		}
		completion->has_kernel_option |= option && strcmp(option->name, "kernel") == 0;
		completion->has_syscall_option |= option && strcmp(option->name, "syscall") == 0;
		if (!option || is_long)
			break;
	}
	return NULL;
}

static void read_value(struct completion *completion, const struct option *option,
		       const char *value, size_t index)
{
	if (index == completion->line.current) {
		completion->option = option;
		completion->candidates.typed = value;
	} else if (strcmp(option->name, "pid") == 0) {
		error_destroy(option_pids(&completion->origins.pids, value));
	} else if (strcmp(option->name, "trace-path") == 0) {
		*array_push(completion->origins.traces.items, completion->origins.traces.count) =
			typed_path(value);
	}
}

static void read_operand(struct completion *completion, size_t index)
{
	struct event_origins *origins = &completion->origins;
	struct strings *list = origins->reads_traces ? &origins->traces : &origins->programs;
	bool takes_command = completion->usage->takes_command;
	bool is_origin = takes_command ? !completion->first_operand :
					 origins->reads_traces ||
						 strstr(completion->help->synopsis, "FILE");
	if (is_origin && index != completion->line.current)
		*array_push(list->items, list->count) =
			typed_path(completion->line.words.items[index]);
	completion->first_operand = completion->first_operand ? completion->first_operand : index;
	completion->operands_before += index < completion->line.current;
}

/* Reads the words as options_parse() would, past the cursor too, since the COMMAND may be there. */
static void read_words(struct completion *completion)
{
	const struct strings *words = &completion->line.words;
	bool only_operands = false;
	for (size_t i = completion->first; i < words->count; i++) {
		const char *word = words->items[i], *value = NULL;
		bool is_current = i == completion->line.current;
		completion->only_operands |= is_current && only_operands;
		if (only_operands || *word != '-') {
			read_operand(completion, i);
			only_operands |= completion->usage->takes_command;
			continue;
		}
		only_operands = !is_current && strcmp(word, "--") == 0;
		const struct option *option = read_option(completion, word, &value);
		if (option && !value && !is_current && !option_value_is_optional(option) &&
		    i + 1 < words->count)
			value = words->items[++i];
		if (option && value)
			read_value(completion, option, value, i);
	}
}

static void complete_arguments(const struct usage *usage, void *argument)
{
	struct completion *completion = argument;
	struct candidates *candidates = &completion->candidates;
	completion->usage = usage;
	completion->help = help_find(usage->command);
	completion->origins.reads_traces = strstr(completion->help->synopsis, "[TRACE]");
	read_words(completion);
	// Options come first, so an empty word begins a program only after "--".
	bool takes_options = !completion->only_operands;
	if (completion->option) {
		complete_value(completion);
	} else if (takes_options && *candidates->typed == '-') {
		complete_options(completion);
	} else if (usage->takes_command && (!takes_options || *candidates->typed)) {
		printf("command\n%zu\n", completion->first_operand);
		return;
	} else {
		complete_by_rules(completion, operand_rules);
		if (!*candidates->typed && !candidates->rows.count && !candidates->action)
			complete_options(completion);
	}
	candidates_print(candidates);
}

static void complete_commands(struct completion *completion)
{
	for (const struct help_row *row = completion->help->rows; row->name; row++)
		if (row->kind == HELP_ITEM)
			suggest_described(&completion->candidates, row->name, row->text);
	suggest_described(&completion->candidates, "help", "Lists the commands, or one's options");
}

/*
 * Completes the arguments of the command `name`, and exits. It returns if there is no such command.
 */
static void enter_command(struct completion *completion, char *name)
{
	char *args[] = { NULL };
	options_inspect(complete_arguments, completion);
	for (const struct command_entry *command = completion->commands; command->name; command++)
		if (strcmp(name, command->name) == 0)
			command->run(args);
	for (const struct subcommand *subcommand = subcommands; subcommand->is_listed; subcommand++)
		if (strcmp(name, subcommand->name) == 0)
			subcommand_run(subcommand, args, true);
	options_inspect(NULL, NULL);
}

int complete_run(char **args, const struct command_entry *commands,
		 const struct option *general_options)
{
	if (!args[0] || !args[1] || !args[2] || args[3])
		return fail(error_usage(COMPLETE_COMMAND " is for the shells' completion scripts"));
	struct completion completion = { commands, .candidates.line = &completion.line };
	typed_line_split(&completion.line, args[1], args[2], args[0]);
	char **words = completion.line.words.items;
	size_t current = completion.line.current, at = 1;
	completion.candidates.typed = words[current];

	bool is_quiet = false;
	const struct option_group groups[] = { { general_options, &is_quiet }, { 0 } };
	const struct usage usage = { "", groups, true };
	completion.usage = &usage;
	completion.help = help_find("");
	for (; at < current && *words[at] == '-'; at++) {
		const char *joined = NULL;
		at += read_option(&completion, words[at], &joined) && !joined;
	}
	at += at < current && strcmp(words[at], "help") == 0;
	if (at < current) {
		completion.first = at + 1;
		enter_command(&completion, words[at]);
	} else if (at == current && *words[at] == '-') {
		complete_options(&completion);
		suggest_described(&completion.candidates, "--version",
				  help_summary("", "--version"));
	} else if (at == current) {
		complete_commands(&completion);
	}
	candidates_print(&completion.candidates);
	typed_line_destroy(&completion.line);
	return EXIT_SUCCESS;
}
