/* What the commands that read traces share: their options, and opening and closing. */
#pragma once

#include "analysis/query.h"
#include "cli/options.h"
#include "cli/results.h"

struct reading_request {
	struct query_options query;
	const char *trace;
	const char *output;
	bool keeps_mangling;

	struct reader *reader;
	unsigned damage_count;
};

#define READING_REQUEST_INIT              \
	{                                 \
		.query.rules = RULES_INIT \
	}

extern const struct option reading_options[];

/* The folders or sessions that were named, or else the current session, or else the newest trace
 * here. */
struct error *reading_find_traces(const struct reading_request *request, char **operands,
				  struct strings *ret);
/* Opens those, and checks the rules against them. */
struct error *reading_open(struct reading_request *request, char **operands);
struct error *reading_open_results(const struct reading_request *request, struct results *ret);

/* Says why a query gave less than was meant. */
struct error *reading_review(const struct reading_request *request, const struct query *query);

/* Takes the command's error, and gives its exit status. */
int reading_end(struct reading_request *request, struct error *err);
