/* A report's tables and sentences, which its text and its page share. All are safe for a terminal.
 */
#pragma once

#include "analysis/report/model.h"

/* The last column has the names, and the others figures. */
struct table {
	const char *title;
	size_t width;
	struct strings cells; /* by rows, of which the first has the headings */
	size_t left_out;
};

void table_destroy(struct table *table);

static inline size_t table_rows(const struct table *table)
{
	return table->width ? table->cells.count / table->width - 1 : 0;
}

struct table table_of_pairs(const struct report *report);
struct table table_of_unfinished(const struct report *report);
struct table table_of_threads(const struct report *report);
struct table table_of_stacks(const struct report *report);
struct table table_of_outstanding(const struct report *report);
struct table table_of_events(const struct report *report);
struct table table_of_losses(const struct report *report);

extern const char *const state_words[TASK_STATES];

/* "97%" */
struct formatted share_format(uint64_t part, uint64_t whole);

/* These are for the caller to free. */
char *report_summary(struct report *report);
/* "shop:checkout span_id=2 id=3" */
char *slow_title(const struct slow_instance *slow);
/* "at 14:03:07.250000000 on till-1[4601/4603], 58 times the median" */
char *slow_when_and_where(struct report *report, const struct slow_instance *slow);
/* "blocked in futex, woken by till-0[4601/4602]" */
char *cause_describe(const struct time_cause *cause, const struct explanation *explanation);
/* Why its causes are missing or in doubt, or NULL. */
const char *slow_caveat(const struct slow_instance *slow);
/* How many of its causes matter. */
size_t causes_shown(const struct slow_instance *slow);
