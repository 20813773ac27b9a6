/*
 * Parses a command's options from tables. The tables hold no help: an option is described only in
 * its command's man page, from which cli/common/help.h takes its text. A long option cannot be
 * abbreviated, because adding an option later could change what an abbreviation means.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* One command-line option, as a row of a table. */
struct option {
	char letter;	  /* the short form, or 0 if there is none */
	const char *name; /* the long form, without "--"; NULL ends a table */
	/*
	 * What the option's value is called, such as "SIZE", or NULL if it takes none. The form
	 * "[=NAME]" means that the value is optional.
	 */
	const char *value;
	/* Stores the value in `target`, which is the member at `offset` in the group's `state`. */
	struct error *(*apply)(void *target, const char *value);
	size_t offset;
	/* Why weft refuses this option of LTTng's. Such an option has no `apply` function. */
	const char *refusal;
};

/* A table of options, together with the struct that they fill in. */
struct option_group {
	const struct option *options; /* NULL ends a list of groups */
	void *state;		      /* the struct that the options' offsets refer to */
};

/* Describes one command's command line. */
struct usage {
	const char *command; /* the command's name, or "" for the options before any command */
	const struct option_group *groups;
	bool takes_command; /* the first operand begins a command to run, and so ends the options */
};

/*
 * Enables the options --help and --list-options for the rest of the process. Both print and then
 * exit, and --help prints by calling `print_help`.
 */
void options_allow_help(void (*print_help)(const struct usage *usage));

/*
 * Makes --help and --list-options unknown options again, for the rest of the process. Call this
 * before parsing a stored trigger line, whose words must not make the process print and exit.
 */
void options_forbid_help(void);

typedef void usage_inspector(const struct usage *usage, void *argument);

/*
 * Makes the next options_parse() pass its tables to `inspect` and then exit the process, without
 * parsing anything. Shell completion learns a command's options in this way.
 */
void options_inspect(usage_inspector *inspect, void *argument);

/*
 * Returns the option with the long `name` or, if `name` is NULL, with the short `letter`. Returns
 * NULL if the command has no such option.
 */
const struct option *options_find(const struct usage *usage, const char *name, char letter);

/*
 * Returns whether the option's value may be left out. Such a value must be joined to the option, as
 * in --stack=user, and is never taken from the next argument.
 */
bool option_value_is_optional(const struct option *option);

/*
 * Applies the options in the NULL-terminated `args`, and leaves only the operands there. It does
 * not return after --help, if options_allow_help() has enabled that option.
 */
struct error *options_parse(const struct usage *usage, char **args);

/*
 * Returns the index of `value` among the `choices` of the option `name`, which have the form
 * "a|b|c". A NULL `value` stands for the first choice. For any other value that is not a choice, it
 * returns 0, and sets `*err` unless that is set already.
 */
unsigned option_choose(const char *name, const char *choices, const char *value,
		       struct error **err);

/* An `apply` function that sets a bool to true. */
struct error *option_flag(void *target, const char *value);

/*
 * An `apply` function that stores the value, without copying it, in a `const char *`. It stores ""
 * if the option has no value.
 */
struct error *option_text(void *target, const char *value);

/* An `apply` function that appends a copy of the value to a `struct strings`. */
struct error *option_add(void *target, const char *value);

/* An `apply` function for an option that is accepted but has no effect. */
struct error *option_ignore(void *target, const char *value);

/* An `apply` function that parses a size, such as 4M, into a uint64_t of bytes. */
struct error *option_size(void *target, const char *value);

/* An `apply` function that parses a whole number into a uint64_t. */
struct error *option_count(void *target, const char *value);

/*
 * An `apply` function that parses a duration into a uint64_t of microseconds. As in LTTng, a number
 * without a unit is in microseconds.
 */
struct error *option_microseconds(void *target, const char *value);
