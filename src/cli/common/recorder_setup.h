/*
 * Turns the command line of `weft record`, `weft watch` or `weft stat` into the options of a
 * recorder, and the end of the run into an exit status.
 */
#pragma once

#include "cli/common/probe_method.h"
#include "cli/common/rule_options.h"
#include "kernel/catalog.h"
#include "record/foreground.h"

/* What a command line says about one recorder. Initialise it with RECORDER_SETUP_INIT. */
struct recorder_setup {
	struct recorder_options recorder;
	struct context_options contexts; /* the contexts that -t adds */
	enum probe_method probe_method;	 /* what --probe-by asks for */
	struct method_choice method_choice;
	struct kernel_catalog catalog; /* the selected kernel events and probes, if `has_catalog` */
	bool has_catalog;
	bool all;    /* -a was given */
	bool strict; /* --strict was given */
};

#define RECORDER_SETUP_INIT                  \
	{                                    \
		.recorder.rules = RULES_INIT \
	}

/* The tables of the options for the scope and the buffers. Both fill a `struct recorder_setup`. */
extern const struct option scope_options[], buffer_options[];

/*
 * Returns whether `args` has a COMMAND after "--". Call this before options_parse(), which removes
 * the "--".
 */
bool args_have_command(char **args);

/*
 * Decides which processes to trace, from the parsed options and from `operands`, which hold the
 * COMMAND if there is one. Returns an error if there is no scope, or if an option does not suit it.
 */
struct error *recorder_setup_choose_scope(struct recorder_setup *setup, char **operands);

/*
 * Completes `setup->recorder` once its rules and scope are known. It finds the selected kernel
 * events, and checks the rules and `captures` with check_before_run(). `captures` may be NULL. If
 * all is well, it calls messages_begin_recording().
 */
struct error *recorder_setup_prepare(struct recorder_setup *setup, const struct formulas *captures);

/* Frees all but the scope, which two recorders may share. scope_options_destroy() frees that. */
void recorder_setup_destroy(struct recorder_setup *setup);
void scope_options_destroy(struct scope_options *scope);

/*
 * Prints and destroys `err`, and returns the exit status for it. If `has_command` is true, that is
 * 125, as with env(1), so that weft's failure cannot be mistaken for the COMMAND's. It is 126 or
 * 127 if `run`, which may be NULL, could not start the COMMAND.
 */
int fail_with_command(struct error *err, bool has_command, const struct foreground *run);

/*
 * Returns an error if --strict was given and `outcome` has lost or incomplete events. If the
 * COMMAND's exit `status` is not 0, the error is only printed, so that weft exits with that status.
 */
struct error *recorder_setup_check_strict(const struct recorder_setup *setup,
					  const struct recorder_outcome *outcome, int status);

/* Tells the user if destroying `run` will take seconds, as it has many kernel hooks to detach. */
void note_slow_detach(const struct foreground *run);
