/*
 * Exports events as rows of CSV. There is one table for each event name and set of columns, and one
 * for losses. Rows collect in memory, and the caller writes them out.
 */
#pragma once

#include "analysis/format/print.h"
#include "base/string_map.h"

struct csv_column {
	char *name;
	const char *type; /* the column's type in SQL */
};

struct csv_table {
	char *name; /* has only letters, digits and underscores, as the columns' names do */
	struct csv_column *columns;
	size_t column_count;
	/*
	 * The text that the caller has yet to write and remove. At first it has the line of
	 * headings.
	 */
	struct text rows;
};

/* A CSV export. Set the printer's `reader` and `stacks`, set its `json`, and zero the rest. */
struct csv {
	struct printer printer;
	struct csv_table **tables;
	size_t table_count;
	struct map by_type;	   /* the tables, by event type */
	struct string_map by_form; /* the tables, by event name and columns */
	struct string_map by_name; /* the set of the tables' names, in lower case */
	struct text scratch;
};

void csv_destroy(struct csv *csv);
/* Adds an event or a loss as a row, and returns the table that got the row. */
struct csv_table *csv_take(struct csv *csv, const struct event *event);
/*
 * Appends a script that loads all the tables into SQLite, from files called NAME.csv in the working
 * directory.
 */
void csv_print_script(struct text *out, const struct csv *csv);
