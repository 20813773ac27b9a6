/*
 * Parses a command's options, and prints its help, from the same tables. A long option cannot be
 * shortened, since a later option would change what the short form means.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct option {
	char letter;	   /* or 0 */
	const char *name;  /* NULL ends a table */
	const char *value; /* what it takes, or NULL; in brackets if it may be left out */
	const char *help;  /* NULL leaves it out of the help */
	/* target is the member at offset in the group's state. If NULL, it is refused, and help
	 * says why. */
	struct error *(*apply)(void *target, const char *value);
	size_t offset;
};

struct option_group {
	const char *title; /* NULL ends a list */
	const struct option *options;
	void *state;
};

struct usage {
	const char *command;
	const char *synopsis;
	const char *description;
	const struct option_group *groups;
	bool takes_command; /* the first operand ends the options */
};

/* In a process that takes orders from others, no option may print or exit. */
void options_forbid_help(void);

/* The next options_parse() only shows its tables to this function, and exits. */
typedef void usage_inspector(const struct usage *usage, void *argument);
void options_inspect(usage_inspector *inspect, void *argument);

/* By its name or, if that is NULL, its letter. NULL if there is none. */
const struct option *options_find(const struct usage *usage, const char *name, char letter);
/* Such a value must be joined to its option. */
bool option_value_is_optional(const struct option *option);

/* Leaves the operands in args, which ends with NULL. For --help it prints, and exits. */
struct error *options_parse(const struct usage *usage, char **args);

/* For a bool, and for a const char *. */
struct error *option_flag(void *target, const char *value);
struct error *option_text(void *target, const char *value);
/* For a struct strings. */
struct error *option_add(void *target, const char *value);
/* For one that is accepted, and has no effect. */
struct error *option_ignore(void *target, const char *value);
/* For a uint64_t. A time with no unit is in microseconds, as LTTng has it. */
struct error *option_size(void *target, const char *value);
struct error *option_count(void *target, const char *value);
struct error *option_microseconds(void *target, const char *value);
