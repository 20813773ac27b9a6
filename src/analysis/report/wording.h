/*
 * The tables and sentences that a report's text and HTML forms share. All of them are safe for a
 * terminal.
 */
#pragma once

#include "analysis/report/model.h"

/* A table of text. The last column has the rows' names, and the other columns have figures. */
struct table {
	const char *title;
	size_t width;	      /* the number of columns */
	struct strings cells; /* row by row, beginning with the headings */
	size_t left_out;      /* how many rows did not fit within --top */
};

void table_destroy(struct table *table);

/* Returns the number of rows, not counting the headings. */
static inline size_t table_rows(const struct table *table)
{
	return table->width ? table->cells.count / table->width - 1 : 0;
}

/*
 * Each function below makes one of the report's tables, which may have no rows. The caller destroys
 * the table.
 */
struct table table_of_pairs(const struct report *report);
struct table table_of_unfinished(const struct report *report);
struct table table_of_threads(const struct report *report);
struct table table_of_stacks(const struct report *report);
struct table table_of_outstanding(const struct report *report);
struct table table_of_events(const struct report *report);
struct table table_of_losses(const struct report *report);

/* Describes each enum task_state to the user, as in "waiting for a CPU". */
extern const char *const state_words[TASK_STATES];

/* Formats `part` as a percentage of `whole`, such as "97%". */
struct formatted share_format(uint64_t part, uint64_t whole);

/* Returns the report's first line, with its events, duration and losses. The caller frees it. */
char *report_summary(struct report *report);
/*
 * Returns a slow instance's name and fields, such as "shop:checkout span_id=2 id=3". The caller
 * frees the text.
 */
char *slow_title(const struct slow_instance *slow);
/*
 * Returns a slow instance's start and thread, such as "at 14:03:07.250000000 on till-1[4601/4603],
 * 58 times the median". The caller frees the text.
 */
char *slow_when_and_where(struct report *report, const struct slow_instance *slow);
/*
 * Describes one cause of a slow instance, such as "blocked in futex, woken by till-0[4601/4602]".
 * The caller frees the text.
 */
char *cause_describe(const struct time_cause *cause, const struct explanation *explanation);
/* Returns a sentence on why a slow instance's causes are missing or in doubt, or else NULL. */
const char *slow_caveat(const struct slow_instance *slow);
/* Returns how many of a slow instance's causes, from the longest, are large enough to list. */
size_t causes_shown(const struct slow_instance *slow);
