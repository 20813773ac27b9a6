#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "cli/commands.h"
#include "cli/terminal.h"

static const struct command {
	const char *name;
	const char *summary;
	int (*run)(char **args);
} commands[] = {
	{ "record", "Record events into a trace", record_run },
	{ "watch", "Print events as they happen", watch_run },
	{ "stat", "Count events, sum them, and draw histograms", stat_run },
	{ "view", "Print a trace's events in time order", view_run },
	{ "export", "Convert a trace's stacks, or draw them", export_run },
	{ "events", "List what can be traced", events_run },
	{ "doctor", "Say what this machine and user can trace", doctor_run },
};

static void print_help(FILE *out)
{
	fputs("Usage: weft COMMAND [OPTION]...\n\nCommands:\n", out);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fputs("\nA first trace:\n"
	      "  weft record -o trace -- ./program\n"
	      "  weft view trace\n\n"
	      "With its system calls and the scheduler:\n"
	      "  sudo weft record -k -- ./program\n\n"
	      "'weft COMMAND --help' lists a command's options.\n",
	      out);
}

static bool is_any(const char *word, const char *command, const char *letter)
{
	return strcmp(word, command) == 0 || strcmp(word, letter) == 0 ||
	       (strncmp(word, "--", 2) == 0 && strcmp(word + 2, command) == 0);
}

int main(int argc, char **argv)
{
	bool wants_help = argc > 1 && is_any(argv[1], "help", "-h");
	if (argc < 2 + wants_help) {
		print_help(wants_help ? stdout : stderr);
		return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (is_any(argv[1], "version", "-V")) {
		puts("weft " WEFT_VERSION);
		return EXIT_SUCCESS;
	}

	struct nearest nearest = { .typed = argv[1 + wants_help] };
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		if (strcmp(nearest.typed, commands[i].name) == 0)
			return commands[i].run(wants_help ? (char *[]){ "--help", NULL } :
							    argv + 2);
		nearest_offer(&nearest, commands[i].name);
	}
	return fail(nearest_advise(&nearest, error_usage("'%s' is not a command", nearest.typed),
				   "'weft --help' lists them"));
}
