/* What the commands that read traces share: their options, and opening and closing. */
#pragma once

#include "analysis/common/type_info.h"
#include "analysis/query/query.h"
#include "cli/common/pair_options.h"
#include "cli/common/results.h"
#include "cli/common/rule_options.h"

struct trace_input {
	struct query_options query;
	struct custom_pairs custom_pairs;
	const char *trace;
	const char *output;
	bool keeps_mangling;

	struct reader *reader;
	char *title; /* the traces' directories */
	unsigned damage_count;
	uint64_t progress_due;
};

#define TRACE_INPUT_INIT                                                                      \
	{                                                                                     \
		.query.rules = {.common.level_max = LEVEL_LAST, .takes_printed_names = true } \
	}

extern const struct option trace_input_options[];

/* The directories or sessions that were named, or else the current session, or else the newest
 * trace here. */
struct error *trace_input_find(const struct trace_input *input, char **operands,
			       struct strings *ret);
/* Opens those, and checks the rules against them. */
struct error *trace_input_open(struct trace_input *input, char **operands);
/* The same after trace_input_find(), whose error it takes. */
struct error *trace_input_open_paths(struct trace_input *input, const struct strings *paths,
				     struct error *find_error);
/* A NULL path is standard output. */
struct error *trace_input_open_results(const struct trace_input *input, const char *path,
				       struct results *ret);

/* Says why a query gave less than was meant. */
struct error *trace_input_check_query(const struct trace_input *input, const struct query *query);

/* Takes the command's error, and gives its exit status. */
int trace_input_close(struct trace_input *input, struct error *err);
