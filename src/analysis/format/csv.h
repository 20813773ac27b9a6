/* Events as rows of CSV, in a table for each name and set of columns. Losses have one too. */
#pragma once

#include "analysis/format/print.h"
#include "base/string_map.h"

struct csv_column {
	char *name;
	const char *type; /* in SQL */
};

struct csv_table {
	char *name; /* of letters, digits and underscores, as are the columns' */
	struct csv_column *columns;
	size_t column_count;
	struct text rows; /* that have yet to be written, from the headings on */
};

/* Set the printer's first members, with json, and zero the rest. */
struct csv {
	struct printer printer;
	struct csv_table **tables;
	size_t table_count;
	struct map by_type;
	struct string_map by_form;
	struct string_map by_name;
	struct text scratch;
};

void csv_destroy(struct csv *csv);
/* Adds a row, and gives its table. */
struct csv_table *csv_take(struct csv *csv, const struct event *event);
/* A script with which SQLite loads all the tables, from the files NAME.csv in its working
 * directory.
 */
void csv_print_script(struct text *out, const struct csv *csv);
