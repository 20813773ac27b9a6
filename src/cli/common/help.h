/*
 * The text of `weft COMMAND --help`, and the descriptions that shell completion shows. None of it
 * is written in C: tools/make-help.awk extracts it from the man pages in man/ during the build.
 */
#pragma once

#include "base/options.h"

enum help_row_kind {
	HELP_HEADING, /* `name` is a section's title, and `text` is its introduction or "" */
	HELP_OPTION,  /* `name` is a long option with its "--", and `text` is its summary */
	HELP_ITEM,    /* `name` is another listed word, such as an action, and `text` its summary */
};

/* One heading or one list entry of a man page. */
struct help_row {
	enum help_row_kind kind;
	const char *name; /* NULL ends the page's rows */
	const char *text;
};

/* What the man pages say about one command. */
struct command_help {
	const char *command;  /* such as "record", or "" for weft itself */
	const char *synopsis; /* a line for each form of the command */
	const char *description;
	/* The rows of the command's page, which may include the options of other commands. */
	const struct help_row *rows;
	/* The page is named after this command, so the page's HELP_ITEM rows are about it. */
	bool owns_items;
};

/* Returns the help for `command`. If no man page describes the command, the help is empty. */
const struct command_help *help_find(const char *command);

/*
 * Returns the summary of the option or item `name` in the man page of `command`, or NULL if the
 * page has no such entry. The summaries of the commands themselves are items of the command "".
 */
const char *help_summary(const char *command, const char *name);

/*
 * Prints a command's help on standard output. It shows the options that are both in the command's
 * tables and in its man page, so an option that has no entry in the page stays hidden.
 */
void help_print(const struct usage *usage);
