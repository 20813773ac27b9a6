/* Completes a command line for the shell scripts in completion/. */
#pragma once

#include "base/options.h"
#include "cli/common/command_entry.h"

/* Only the shells run this command, so it is in no list of commands. */
#define COMPLETE_COMMAND "__complete"

/*
 * Runs that command on `args`, and returns its exit status. It completes the names and options of
 * `commands`, and the `general_options` that may come before a command's name.
 */
int complete_run(char **args, const struct command_entry *commands,
		 const struct option *general_options);
