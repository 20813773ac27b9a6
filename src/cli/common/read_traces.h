/* What the commands that read traces share: their options, and opening and closing. */
#pragma once

#include "analysis/common/type_info.h"
#include "analysis/query/query.h"
#include "cli/common/options.h"
#include "cli/common/pair_options.h"
#include "cli/common/results.h"

struct read_request {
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

#define READ_REQUEST_INIT                                                                     \
	{                                                                                     \
		.query.rules = {.common.level_max = LEVEL_LAST, .takes_printed_names = true } \
	}

extern const struct option reading_options[];

/* The directories or sessions that were named, or else the current session, or else the newest
 * trace here. */
struct error *reading_find_traces(const struct read_request *request, char **operands,
				  struct strings *ret);
/* Opens those, and checks the rules against them. */
struct error *reading_open(struct read_request *request, char **operands);
/* The same after reading_find_traces(), whose error it takes. */
struct error *reading_open_paths(struct read_request *request, const struct strings *paths,
				 struct error *missing);
/* A NULL path is standard output. */
struct error *reading_open_results(const struct read_request *request, const char *path,
				   struct results *ret);

/* Says why a query gave less than was meant. */
struct error *reading_review(const struct read_request *request, const struct query *query);

/* Takes the command's error, and gives its exit status. */
int reading_end(struct read_request *request, struct error *err);
