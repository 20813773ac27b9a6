#include "cli/common/help.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

#include "help.inc"

/* A summary has at most 70 characters, so a line has at most 100. */
enum { SUMMARY_COLUMN = 30 };

const struct command_help *help_find(const char *command)
{
	static const struct help_row no_rows[1];
	static const struct command_help empty = { "", "\n", "", no_rows, false };
	for (size_t i = 0; i < COUNT_OF(command_helps); i++)
		if (strcmp(command, command_helps[i].command) == 0)
			return &command_helps[i];
	return &empty;
}

const char *help_summary(const char *command, const char *name)
{
	for (const struct help_row *row = help_find(command)->rows; row->name; row++)
		if (row->kind != HELP_HEADING && strcmp(name, row->name) == 0)
			return row->text;
	return NULL;
}

/* Prints the option as the user types it, and returns the number of columns that it took. */
static int print_option(const struct option *option)
{
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
	width += printf("--%s", option->name);
	if (option->value)
		width += printf(option_value_is_optional(option) ? "%s" : " %s", option->value);
	return width;
}

void help_print(const struct usage *usage)
{
	const struct command_help *help = help_find(usage->command);
	printf("Usage: %s\n%s", help->synopsis, help->description);
	// A heading is printed only once an entry below it turns out to be for this command.
	const struct help_row *heading = NULL;
	for (const struct help_row *row = help->rows; row->name; row++) {
		const struct option *option =
			row->kind == HELP_OPTION ? options_find(usage, row->name + 2, 0) : NULL;
		if (row->kind == HELP_HEADING)
			heading = row;
		if (!option && !(row->kind == HELP_ITEM && help->owns_items))
			continue;
		if (heading)
			printf("\n%s:\n%s", heading->name, heading->text);
		heading = NULL;
		int width = option ? print_option(option) : printf("  %s", row->name);
		if (width + 2 > SUMMARY_COLUMN) {
			putchar('\n');
			width = 0;
		}
		printf("%*s%s\n", SUMMARY_COLUMN - width, "", row->text);
	}
	printf("\n'man weft%s%s' has more details, and examples.\n", *usage->command ? "-" : "",
	       usage->command);
}
