/* The program's entry point, which parses the options before the command's name and runs it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/nearest_name.h"
#include "cli/commands.h"
#include "cli/common/help.h"
#include "cli/common/terminal.h"
#include "cli/complete/complete.h"
#include "cli/lttng/subcommands.h"
#include "kernel/attach/detach_process.h"

static const struct command_entry commands[] = {
	{ "record", record_run },
	{ "watch", watch_run },
	{ "stat", stat_run },
	{ "view", view_run },
	{ "report", report_run },
	{ "export", export_run },
	{ "run", run_run },
	{ "recover", recover_run },
	{ "events", events_run },
	{ "doctor", doctor_run },
	{ 0 },
};

enum { HELP_WIDTH = 80 };

static void print_help(FILE *out)
{
	fputs("Usage: weft COMMAND [OPTION]...\n\nCommands:\n", out);
	for (size_t i = 0; commands[i].name; i++)
		fprintf(out, "  %-8s %s\n", commands[i].name, help_summary("", commands[i].name));
	fputs("\nBackground sessions, with the commands of lttng:", out);
	int width = HELP_WIDTH;
	for (const struct subcommand *subcommand = subcommands; subcommand->is_listed;
	     subcommand++) {
		if (width + (int)strlen(subcommand->name) >= HELP_WIDTH)
			width = fprintf(out, "\n ");
		width += fprintf(out, " %s", subcommand->name);
	}
	fputs("\n\nA first trace:\n"
	      "  weft record -o trace -- ./program\n"
	      "  weft view trace\n\n"
	      "To add the program's system calls and the scheduler's events:\n"
	      "  sudo weft record -k -- ./program\n"
	      "  weft report\n\n"
	      "'weft COMMAND --help' lists a command's options, and 'man weft' has more.\n",
	      out);
}

/* Returns whether `word` is `command`, with or without "--" before it, or is `letter`. */
static bool is_spelling_of(const char *word, const char *command, const char *letter)
{
	return strcmp(word, command) == 0 || strcmp(word, letter) == 0 ||
	       (strncmp(word, "--", 2) == 0 && strcmp(word + 2, command) == 0);
}

static struct error *list_commands(void *unused UNUSED, const char *value UNUSED)
{
	for (size_t i = 0; commands[i].name; i++)
		puts(commands[i].name);
	for (const struct subcommand *subcommand = subcommands; subcommand->is_listed; subcommand++)
		puts(subcommand->name);
	exit(EXIT_SUCCESS);
}

/* The options that lttng takes before the name of a command. */
static const struct option general_options[] = {
	{ 'q', "quiet", NULL, .apply = option_flag },
	{ 0, "list-commands", NULL, .apply = list_commands },
	{ 'v', "verbose", NULL, .apply = option_ignore },
	{ 'n', "no-sessiond", NULL, .apply = option_ignore },
	{ 'g', "group", "GROUP", .apply = option_ignore },
	{ 0, "sessiond-path", "PATH", .apply = option_ignore },
	{ 0, "relayd-path", "PATH", .apply = option_ignore },
	{ 'm', "mi", "FORMAT",
	  .refusal = "for output that a program reads, give --json to list, status, list-triggers "
		     "or show-maps" },
	{ 0 },
};

static int dispatch(char **words, bool is_quiet)
{
	if (strcmp(*words, COMPLETE_COMMAND) == 0)
		return complete_run(words + 1, commands, general_options);
	struct nearest_name nearest = { .typed = *words };
	for (size_t i = 0; commands[i].name; i++) {
		if (strcmp(*words, commands[i].name) == 0)
			return commands[i].run(words + 1);
		nearest_consider(&nearest, commands[i].name);
	}
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++) {
		if (strcmp(*words, subcommand->name) == 0)
			return subcommand_run(subcommand, words + 1, is_quiet);
		nearest_consider(&nearest, subcommand->name);
	}
	return fail(nearest_advise(&nearest, error_usage("'%s' is not a command", *words),
				   "'weft --help' lists them"));
}

/*
 * Keeps weft's own files from getting the numbers of standard descriptors that are closed. Reading
 * and writing those still fails, and a COMMAND still finds them closed.
 */
static void reserve_standard_descriptors(void)
{
	int fd;
	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		continue;
	close_indirect(&fd);
}

int main(int argc, char **argv)
{
	reserve_standard_descriptors();
	if (argc > 0 && strcmp(*argv, DETACH_PROCESS_NAME) == 0)
		return detach_process_run(argv + 1);
	options_allow_help(help_print);
	char **words = argv + (argc > 0);
	bool is_quiet = false;
	if (*words && !is_spelling_of(*words, "help", "-h") &&
	    !is_spelling_of(*words, "version", "-V")) {
		const struct option_group groups[] = { { general_options, &is_quiet }, { 0 } };
		struct error *err = options_parse(&(struct usage){ "", groups, true }, words);
		if (err)
			return fail(err);
	}
	bool wants_help = *words && is_spelling_of(*words, "help", "-h");
	if (!words[wants_help] || is_spelling_of(words[wants_help], "help", "-h")) {
		print_help(wants_help ? stdout : stderr);
		return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (is_spelling_of(*words, "version", "-V")) {
		puts("weft " WEFT_VERSION);
		return EXIT_SUCCESS;
	}
	return dispatch(wants_help ? (char *[]){ words[1], "--help", NULL } : words, is_quiet);
}
