#include "analysis/format/csv.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "analysis/common/probed_calls.h"
#include "analysis/format/print_value.h"
#include "base/escape.h"
#include "event/loss.h"

enum { NAME_LENGTH_MAX = 100 };

static const char integer[] = "INTEGER", real[] = "REAL", text[] = "TEXT";

/*
 * Adds `name` to `taken`, and returns whether it was new. Case is ignored, as it is by SQL and by
 * some file systems.
 */
static bool try_name(struct string_map *taken, const char *name)
{
	scoped_free char *lower = xstrdup(name);
	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return !string_map_put(taken, string_key(lower), taken);
}

/* Returns a name that is safe in SQL and not yet in `taken`, and adds it. The caller frees it. */
static char *take_name(struct string_map *taken, const char *prefix, const char *wanted,
		       const char *suffix)
{
	scoped_free char *plain =
		xasprintf("%s%.*s%s", prefix, NAME_LENGTH_MAX, *wanted ? wanted : "_", suffix);
	for (char *at = plain; *at; at++)
		if (!isascii(*at) || !isalnum(*at))
			*at = '_';
	char *name = xstrdup(plain);
	for (unsigned number = 2; !try_name(taken, name); number++) {
		free(name);
		name = xasprintf("%s_%u", plain, number);
	}
	return name;
}

struct heading {
	struct csv_table *table;
	struct string_map taken;
};

static void add_column(struct heading *heading, const char *prefix, const char *name,
		       const char *suffix, const char *type)
{
	*array_push(heading->table->columns, heading->table->column_count) =
		(struct csv_column){ take_name(&heading->taken, prefix, name, suffix), type };
}

static void add_field(struct heading *heading, const char *prefix, const struct field *field)
{
	struct field_type type = field->type;
	bool is_number = type.shape == SHAPE_NUMBER && type.style != STYLE_POINTER;
	add_column(heading, prefix, field->name, "",
		   !is_number		     ? text :
		   type.style == STYLE_FLOAT ? real :
					       integer);
	if (is_number && type.style == STYLE_ENUM)
		add_column(heading, prefix, field->name, "_label", text);
}

static bool has_stacks(const struct layout *context)
{
	for (size_t i = 0; i < context->field_count; i++)
		if (context_stack_kind(&context->fields[i]))
			return true;
	return false;
}

static bool is_column(const struct field *context)
{
	return !context_is_thread_id(context) && !context_stack_kind(context);
}

/* Adds the columns for `event`, in the order in which csv_take() and put_row() write them. */
static void add_columns(struct csv_table *table, const struct event *event)
{
	static const struct csv_column of_all[] = { { "time_ns", integer },
						    { "time", text },
						    { "cpu_id", integer } };
	static const struct csv_column of_events[] = {
		{ "vpid", integer }, { "vtid", integer }, { "process", text }, { "thread", text }
	};
	struct heading heading = { .table = table };
	for (size_t i = 0; i < COUNT_OF(of_all); i++)
		add_column(&heading, "", of_all[i].name, "", of_all[i].type);
	if (!event->type) {
		add_column(&heading, "", "count", "", integer);
		add_column(&heading, "", "cause", "", text);
	} else {
		for (size_t i = 0; i < COUNT_OF(of_events); i++)
			add_column(&heading, "", of_events[i].name, "", of_events[i].type);
		for (size_t i = 0; i < event->type->field_count; i++)
			add_field(&heading, "", &event->type->fields[i]);
		for (size_t i = 0; i < event->context->field_count; i++)
			if (is_column(&event->context->fields[i]))
				add_field(&heading, "ctx_", &event->context->fields[i]);
		for (int i = 0; type_is_call(event->type) && i <= CALL_CALLER_FIELD; i++)
			add_column(&heading, "", i == CALL_CALLER_FIELD ? "caller" : "function", "",
				   text);
		if (has_stacks(event->context))
			add_column(&heading, "", "stack", "", text);
	}
	string_map_destroy(&heading.taken, NULL);
}

static void table_destroy(struct csv_table *table)
{
	for (size_t i = 0; i < table->column_count; i++)
		free(table->columns[i].name);
	free(table->columns);
	free(table->name);
	text_destroy(&table->rows);
	free(table);
}

static struct csv_table *find_table(struct csv *csv, const struct event *event)
{
	const char *name = event->type ? event->type->name : LOSS_EVENT;
	struct csv_table *table = xcalloc(1, sizeof(*table));
	add_columns(table, event);
	scoped_text struct text form = { 0 };
	text_add(&form, name, strlen(name) + 1);
	for (size_t i = 0; i < table->column_count; i++) {
		text_printf(&table->rows, "%s%c", table->columns[i].name,
			    i + 1 < table->column_count ? ',' : '\n');
		text_putc(&form, *table->columns[i].type);
	}
	text_add(&form, table->rows.data, table->rows.length);
	struct string_key key = { form.data, form.length, table->column_count };
	struct csv_table *known = string_map_get(&csv->by_form, key);
	if (known) {
		table_destroy(table);
		return known;
	}
	// SQLite reserves the names that begin with "sqlite".
	table->name = take_name(&csv->by_name,
				strncasecmp(name, "sqlite", strlen("sqlite")) == 0 ? "_" : "", name,
				"");
	string_map_put(&csv->by_form, key, table);
	return *array_push(csv->tables, csv->table_count) = table;
}

/* Appends a cell of text, which is left empty if `cell` is NULL. */
static void put_text(struct text *out, const char *cell)
{
	text_putc(out, ',');
	if (cell)
		escape_csv(out, cell, strlen(cell));
}

static void put_id(struct text *out, int64_t id)
{
	text_putc(out, ',');
	if (id >= 0)
		text_signed(out, id);
}

static void put_value(struct csv *csv, struct text *out, const struct field *field,
		      const struct field_value *value)
{
	struct field_type type = field->type;
	text_putc(out, ',');
	if (type.shape == SHAPE_NUMBER && type.style == STYLE_FLOAT &&
	    !isfinite(value_float(value->number, type))) {
		// SQLite would take "Infinity" for text, and a spreadsheet "-Infinity" for a
		// formula.
		double real_number = value_float(value->number, type);
		text_puts(out, isnan(real_number) ? "" : real_number < 0 ? "-9e999" : "9e999");
	} else if (type.shape == SHAPE_NUMBER) {
		bool is_plain = type.style != STYLE_FLOAT && type.style != STYLE_POINTER;
		struct field bare = { .type = type };
		bare.type.style = is_plain ? STYLE_DECIMAL : type.style;
		value_print(out, &bare, value, false);
		if (type.style == STYLE_ENUM)
			put_text(out, field_label(field, value->number));
	} else if (type.shape == SHAPE_STRING || type.shape == SHAPE_TEXT) {
		escape_csv(out, value->data, value->count);
	} else if (type.shape == SHAPE_BYTES) {
		value_print(out, field, value, true);
	} else if (type.shape != SHAPE_MISSING) {
		csv->scratch.length = 0;
		value_print(&csv->scratch, field, value, true);
		escape_csv(out, csv->scratch.data, csv->scratch.length);
	}
}

static void put_row(struct csv *csv, struct text *out, const struct event *event)
{
	const struct thread_name *thread = reader_thread_name(csv->printer.reader, event);
	put_id(out, event->pid < 0 && thread ? thread->pid : event->pid);
	put_id(out, event->tid);
	put_text(out, thread ? thread->process : NULL);
	put_text(out, thread ? thread->thread : NULL);
	for (size_t i = 0; i < event->type->field_count; i++)
		put_value(csv, out, &event->type->fields[i], &event->values[i]);
	for (size_t i = 0; i < event->context->field_count; i++)
		if (is_column(&event->context->fields[i]))
			put_value(csv, out, &event->context->fields[i], &event->context_values[i]);
	for (int i = 0; type_is_call(event->type) && i <= CALL_CALLER_FIELD; i++) {
		scoped_free char *name = printer_name_code(&csv->printer, event, i);
		put_text(out, name);
	}
	if (has_stacks(event->context)) {
		csv->scratch.length = 0;
		stacks_describe(&csv->scratch, &csv->printer.stacks, event, ";");
		put_text(out, text_string(&csv->scratch));
	}
}

struct csv_table *csv_take(struct csv *csv, const struct event *event)
{
	// An exit that the trace filter has merged with its entry keeps the exit's index, but has a
	// type that depends on the entry. So the key has both.
	uint64_t key = event->type ? (uintptr_t)event->type ^ (uint64_t)event->type_index << 48 : 0;
	struct csv_table *table = map_get(&csv->by_type, key);
	if (!table)
		map_put(&csv->by_type, key, table = find_table(csv, event));
	struct text *out = &table->rows;
	text_unsigned(out, event->time, 0);
	text_putc(out, ',');
	printer_put_time(&csv->printer, out, event->wall_time);
	text_putc(out, 'Z');
	put_id(out, event->cpu);
	if (event->type) {
		put_row(csv, out, event);
	} else {
		text_putc(out, ',');
		text_unsigned(out, event->lost, 0);
		put_text(out, loss_cause(event->loss_cause)->name);
	}
	text_putc(out, '\n');
	return table;
}

static void print_import(struct text *out, const struct csv_table *table)
{
	text_printf(out, "\nCREATE TABLE \"%s\" (", table->name);
	for (size_t i = 0; i < table->column_count; i++)
		text_printf(out, "%s\"%s\" %s", i ? ", " : "", table->columns[i].name,
			    table->columns[i].type);
	text_printf(out, ");\n.import --csv --skip 1 %s.csv %s\n", table->name, table->name);
	text_printf(out, "UPDATE \"%s\" SET", table->name);
	for (size_t i = 0; i < table->column_count; i++) {
		const char *name = table->columns[i].name;
		text_printf(out, "%s\n  \"%s\" = ", i ? "," : "", name);
		if (table->columns[i].type == text)
			text_printf(out, "substr(\"%s\", 1 + (\"%s\" GLOB '''*'))", name, name);
		else
			text_printf(out, "nullif(\"%s\", '')", name);
	}
	text_puts(out, ";\n");
}

void csv_print_script(struct text *out, const struct csv *csv)
{
	text_puts(out, "-- In this directory: sqlite3 trace.db < import.sql\n"
		       "-- The script removes the leading ' that stops spreadsheets from taking "
		       "text for a formula.\n");
	for (size_t i = 0; i < csv->table_count; i++)
		print_import(out, csv->tables[i]);
}

void csv_destroy(struct csv *csv)
{
	for (size_t i = 0; i < csv->table_count; i++)
		table_destroy(csv->tables[i]);
	free(csv->tables);
	map_destroy(&csv->by_type, NULL);
	string_map_destroy(&csv->by_form, NULL);
	string_map_destroy(&csv->by_name, NULL);
	text_destroy(&csv->scratch);
	printer_destroy(&csv->printer);
}
