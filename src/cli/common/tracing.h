/* What the commands that trace share: the scope, the kernel's catalog, and the exit status. */
#pragma once

#include "cli/common/options.h"
#include "kernel/catalog.h"
#include "record/foreground.h"

/* One session's. */
struct tracing {
	struct recorder_options recorder;
	struct context_options contexts;
	struct kernel_catalog catalog;
	bool all;
	bool strict;
};

#define TRACING_INIT                         \
	{                                    \
		.recorder.rules = RULES_INIT \
	}

/* The state of both is a struct tracing. */
extern const struct option scope_options[], buffer_options[];

/* Takes the command line before it is parsed. */
bool names_command(char **args);
struct error *tracing_choose_scope(struct tracing *tracing, char **operands);

/* Finds the kernel's events, and checks the rules and these captures, which may be NULL, by what
 * the scope declares. */
struct error *tracing_prepare(struct tracing *tracing, const struct formulas *captures);
/* Leaves the scope, which another may share. */
void tracing_destroy(struct tracing *tracing);
void scope_options_destroy(struct scope_options *scope);

/* Says the error, and gives the status for it. As with env, weft's own failures must not look like
 * a command's. */
int tracing_fail(struct error *err, bool has_command, const struct foreground *run);

/* With --strict, an error if the outcome is not complete and the command has not failed. */
struct error *tracing_check_strictly(const struct tracing *tracing,
				     const struct recorder_outcome *outcome, int status);

/* Before a run is destroyed, if that will take long. */
void tracing_tell_of_detaching(const struct foreground *run);
