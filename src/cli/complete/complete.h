/* Completes a command line for the shell scripts in completion/. */
#pragma once

#include "base/options.h"
#include "cli/common/command_entry.h"

/* The name of the command that completes. Only shells run it, so no list of commands has it. */
#define COMPLETE_COMMAND "__complete"

/*
 * Runs COMPLETE_COMMAND on `args`, and returns its exit status. It completes the names and options
 * of `commands`, and the `general_options` that may come before a command's name.
 */
int complete_run(char **args, const struct command_entry *commands,
		 const struct option *general_options);
