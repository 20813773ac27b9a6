/* `weft export --to csv`, which writes a table for each event type. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "analysis/format/csv.h"
#include "base/file.h"
#include "cli/common/terminal.h"
#include "cli/export.h"
#include "sink/directory.h"

#define IMPORT_SCRIPT "import.sql"

enum { TABLE_BUFFER_SIZE = 16384 };

static struct csv csv_for(const struct trace_input *input, const struct reader *reader)
{
	return (struct csv){ .printer = { reader, .json = true,
					  .stacks = { reader,
						      .keeps_mangling = input->keeps_mangling } } };
}

/*
 * Appends `text` to a file in `directory`, and empties `text`. The file is opened for each call,
 * because there may be more tables than file descriptors.
 */
static struct error *append(const struct directory *directory, const char *name, const char *suffix,
			    struct text *text)
{
	scoped_free char *file = xasprintf("%s%s", name, suffix);
	scoped_fd int fd = file_open_private(directory->fd, file, O_APPEND | O_NOFOLLOW);
	int code = fd < 0 ? errno : file_write(fd, text->data, text->length, -1);
	text->length = 0;
	return code ? error_os(code, "cannot write '%s/%s'", directory->path, file) : NULL;
}

static struct error *write_tables(const struct trace_input *input, struct query *query)
{
	scoped(directory_destroy) struct directory directory;
	struct error *err = directory_create(&directory, input->output);
	scoped(csv_destroy) struct csv csv = csv_for(input, input->reader);
	for (const struct event *event; !err && (event = query_next(query));) {
		struct csv_table *table = csv_take(&csv, event);
		if (table->rows.length >= TABLE_BUFFER_SIZE)
			err = append(&directory, table->name, ".csv", &table->rows);
	}
	for (size_t i = 0; i < csv.table_count && !err; i++)
		err = append(&directory, csv.tables[i]->name, ".csv", &csv.tables[i]->rows);
	scoped_text struct text script = { 0 };
	csv_print_script(&script, &csv);
	if (!err && !(err = append(&directory, IMPORT_SCRIPT, "", &script)))
		print_note("wrote %zu table%s in %s; " IMPORT_SCRIPT
			   " there loads them into SQLite",
			   csv.table_count, plural(csv.table_count), directory.path);
	error_keep_first(&err, directory_give_to_sudo_user(&directory));
	return err;
}

/* Reads ahead in a second reader, so that nothing is written if the events need several tables. */
static struct error *check_one_table(const struct trace_input *input)
{
	struct reader *reader = reader_reopen(input->reader);
	struct query query;
	query_init(&query, &input->query, reader);
	struct csv csv = csv_for(input, reader);
	for (const struct event *event; csv.table_count < 2 && (event = query_next(&query));)
		if (event->type)
			csv_take(&csv, event)->rows.length = 0;
	struct error *err =
		csv.table_count < 2 ?
			NULL :
			error_usage("there are several tables, such as %s and %s; give a directory "
				    "for them with -o, or choose one event with -e",
				    csv.tables[0]->name, csv.tables[1]->name);
	csv_destroy(&csv);
	query_destroy(&query);
	reader_destroy(reader);
	return err;
}

static struct error *write_table(const struct trace_input *input, struct query *query)
{
	struct results results;
	struct error *err = check_one_table(input);
	if (err || (err = trace_input_open_results(input, input->output, &results)))
		return err;
	scoped(csv_destroy) struct csv csv = csv_for(input, input->reader);
	uint64_t lost = 0;
	for (const struct event *event;
	     results_flush_if_full(&results) && (event = query_next(query));) {
		lost += event->lost;
		struct text *rows = event->type ? &csv_take(&csv, event)->rows :
						  &(struct text){ 0 };
		text_add(&results.text, rows->data, rows->length);
		rows->length = 0;
	}
	if (lost)
		warn(error_new("%s events were lost, so rows may be missing",
			       count_format(lost).text));
	return results_close(&results);
}

struct error *export_csv(const struct export_request *request, struct query *query)
{
	const struct trace_input *input = &request->input;
	const char *extension = input->output ? strrchr(input->output, '.') : ".csv";
	struct error *err = string_equal(extension, ".csv") ? write_table(input, query) :
							      write_tables(input, query);
	return err ? err : trace_input_check_query(input, query);
}
