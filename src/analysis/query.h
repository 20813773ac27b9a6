/* The events of some traces that a user has asked for, in time order. Losses are always among them.
 */
#pragma once

#include "analysis/moment.h"
#include "analysis/sifter.h"
#include "base/units.h"

struct query_options {
	struct rules rules;
	struct numbers pids;
	struct moment begin;
	struct moment end;
};

struct query {
	const struct query_options *options;
	struct reader *reader;
	struct sifter *sifter;
	bool has_window;
	int64_t begin;
	int64_t end;
	uint64_t seen;	 /* events, whether asked for or not */
	uint64_t passed; /* of those */
};

/* Both are borrowed. */
void query_init(struct query *query, const struct query_options *options, struct reader *reader);
void query_destroy(struct query *query);
const struct event *query_next(struct query *query);
/* Also those in the window that were not asked for. */
const struct event *query_next_any(struct query *query, bool *ret_is_wanted);
