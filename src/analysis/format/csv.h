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
	/*
	 * The table's name. Like the columns' names, it has only letters, digits and underscores.
	 */
	char *name;
	struct csv_column *columns;
	size_t column_count;
	/*
	 * The lines of CSV so far, beginning with the headings. The caller writes them out and
	 * empties the text.
	 */
	struct text rows;
};

/*
 * A CSV export. Set `printer.reader` and `printer.stacks`, set `printer.json` to true, and zero the
 * rest.
 */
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
