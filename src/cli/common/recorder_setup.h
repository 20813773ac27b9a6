/* What the commands that trace share: the scope, the kernel's catalog, and the exit status. */
#pragma once

#include "cli/common/rule_options.h"
#include "kernel/catalog.h"
#include "record/foreground.h"

/* One session's. */
struct recorder_setup {
	struct recorder_options recorder;
	struct context_options contexts;
	struct kernel_catalog catalog;
	bool all;
	bool strict;
};

#define RECORDER_SETUP_INIT                  \
	{                                    \
		.recorder.rules = RULES_INIT \
	}

/* The state of both is a struct recorder_setup. */
extern const struct option scope_options[], buffer_options[];

/* Takes the command line before it is parsed. */
bool args_have_command(char **args);
struct error *recorder_setup_choose_scope(struct recorder_setup *setup, char **operands);

/* Finds the kernel's events, and checks the rules and these captures, which may be NULL, by what
 * the scope declares. */
struct error *recorder_setup_prepare(struct recorder_setup *setup, const struct formulas *captures);
/* Leaves the scope, which another may share. */
void recorder_setup_destroy(struct recorder_setup *setup);
void scope_options_destroy(struct scope_options *scope);

/* Says the error, and gives the status for it. As with env, weft's own failures must not look like
 * a command's. */
int fail_with_command(struct error *err, bool has_command, const struct foreground *run);

/* With --strict, an error if the outcome is not complete and the command has not failed. */
struct error *recorder_setup_check_strict(const struct recorder_setup *setup,
					  const struct recorder_outcome *outcome, int status);

/* Before a run is destroyed, if that will take long. */
void note_slow_detach(const struct foreground *run);
