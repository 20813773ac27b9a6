/*
 * The input of `weft view`, `weft report` and `weft export`: the options that they share, and the
 * finding, opening and closing of their traces. Reading goes on past damage in a trace, but the
 * command then fails at its end.
 */
#pragma once

#include "analysis/common/type_info.h"
#include "analysis/query/query.h"
#include "cli/common/pair_options.h"
#include "cli/common/results.h"
#include "cli/common/rule_options.h"

/* Initialise this with TRACE_INPUT_INIT. The options set the members up to `keeps_mangling`. */
struct trace_input {
	struct query_options query;
	struct custom_pairs custom_pairs;
	const char *trace;  /* the value of --trace-path, or NULL */
	const char *output; /* the value of -o, or NULL for standard output */
	bool keeps_mangling;

	struct reader *reader;
	char *title;	       /* names the traces for a heading, as in "DIR and 2 more" */
	unsigned damage_count; /* how many damaged places the reader has met so far */
	uint64_t progress_due; /* when to update the progress line, by CLOCK_MONOTONIC */
};

#define TRACE_INPUT_INIT                                                                      \
	{                                                                                     \
		.query.rules = {.common.level_max = LEVEL_LAST, .takes_printed_names = true } \
	}

/* The table of the options that the three commands share. They fill in a `struct trace_input`. */
extern const struct option trace_input_options[];

/*
 * Finds the directories to read: those that --trace-path and `operands` name, where an operand may
 * also name a session. If nothing is named, it takes the current session's trace, or else the
 * newest trace in the working directory. The caller destroys `*ret`, even after an error.
 */
struct error *trace_input_find(const struct trace_input *input, char **operands,
			       struct strings *ret);

/* Finds and opens the traces that `operands` name, and checks the rules and pairs against them. */
struct error *trace_input_open(struct trace_input *input, char **operands);

/*
 * Opens the traces at `paths`, and checks the rules and pairs against them. `find_error` is the
 * result of trace_input_find(), which this function takes over and returns. A mistake in a rule is
 * reported in its place.
 */
struct error *trace_input_open_paths(struct trace_input *input, const struct strings *paths,
				     struct error *find_error);

/*
 * Opens the file `path` for results, or standard output if `path` is NULL. It refuses a path in the
 * directory of an open trace, since the file would spoil that trace.
 */
struct error *trace_input_open_results(const struct trace_input *input, const char *path,
				       struct results *ret);

/*
 * Call this after `query` has been read to its end. It tells the user why the query returned no
 * events, or may have missed some, and returns an error if the options were at fault.
 */
struct error *trace_input_check_query(const struct trace_input *input, const struct query *query);

/*
 * Frees `input`, prints and destroys the command's error `err` if there is one, and returns the
 * exit status. A damaged trace is a failure even if `err` is NULL.
 */
int trace_input_close(struct trace_input *input, struct error *err);
