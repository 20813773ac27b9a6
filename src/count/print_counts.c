#include "count/print_counts.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/format/print_value.h"
#include "base/document.h"
#include "base/escape.h"
#include "base/units.h"

#define OTHER "(other)"

enum { COLUMNS_MAX = COUNT_KEYS_MAX + 5, BAR_WIDTH = 40, COLUMN_WIDTH_MAX = 60 };

static const unsigned percentiles[] = { 50, 90, 99 };

/* Returns whether `row` has the events whose keys found no room in the table. */
static bool is_other(const struct counts *counts, const struct count_row *row)
{
	return counts->counting->key_count && !row->has_keys && !row->is_counter && row->count;
}

static double runs_of(const struct counts *counts)
{
	return MAX(counts->runs, 1);
}

static __int128 mean_of(const struct counts *counts, __int128 total)
{
	unsigned runs = MAX(counts->runs, 1);
	return (total + (total < 0 ? -1 : 1) * (__int128)(runs / 2)) / runs;
}

static double deviation_of(const struct counts *counts, const struct count_row *row)
{
	double excess =
		row->sum_of_squares - (double)row->count * (double)row->count / runs_of(counts);
	return counts->runs > 1 && excess > 0 ? sqrt(excess / (counts->runs - 1)) : 0;
}

static void put_whole(struct text *out, __int128 number, bool has_commas)
{
	char digits[64], *at = digits + sizeof(digits);
	text_puts(out, number < 0 ? "-" : "");
	unsigned count = 0;
	for (unsigned __int128 rest = number < 0 ? -(unsigned __int128)number :
						   (unsigned __int128)number;
	     rest || !count; rest /= 10) {
		if (has_commas && count && count % 3 == 0)
			*--at = ',';
		*--at = (char)('0' + rest % 10);
		count++;
	}
	text_add(out, at, digits + sizeof(digits) - at);
}

static void put_real(struct text *out, double real, bool json)
{
	struct field_value value = { .number = 0 };
	memcpy(&value.number, &real, sizeof(real));
	value_print(out, &(struct field){ .type = { SHAPE_NUMBER, STYLE_FLOAT, 8, true } }, &value,
		    json);
}

static void put_sum(struct text *out, const struct counts *counts, const struct count_row *row,
		    bool json)
{
	__int128 sum = mean_of(counts, row->sum);
	if (row->sum_kind == NUMBER_REAL)
		put_real(out, (row->real_sum + (double)row->sum) / runs_of(counts), json);
	else if (row->sum_kind == NUMBER_WHOLE)
		put_whole(out, json ? MIN(MAX(sum, INT64_MIN), (__int128)UINT64_MAX) : sum, !json);
	else if (json)
		text_puts(out, "null");
	if (!json && count_row_sum_overflows(row))
		text_puts(out, " (overflows 64 bits)");
}

static void put_json_bound(struct text *out, const struct count_row *row, unsigned bin, bool is_end)
{
	if (row->bin_kind == NUMBER_REAL)
		put_real(out, count_row_bin_bound(row, bin, is_end), true);
	else
		put_whole(out, bin_bound(bin, is_end), false);
}

static void put_json_bins(struct document *document, const struct count_row *row)
{
	document_open_list(document, "hist");
	for (size_t i = 0; i < row->bin_count; i++) {
		unsigned bin = row->bins[i].number;
		document_open_object(document, NULL);
		put_json_bound(document_json_value(document, "from"), row, bin, false);
		put_json_bound(document_json_value(document, "to"), row, bin, true);
		document_unsigned(document, "count", row->bins[i].count);
		document_close(document);
	}
	document_close(document);
	for (size_t i = 0; row->bin_count && i < COUNT_OF(percentiles); i++) {
		scoped_free char *name = xasprintf("p%u", percentiles[i]);
		document_number(document, name, row->bin_kind == NUMBER_REAL ? "%g" : "%.0f",
				count_row_percentile(row, percentiles[i] / 100.0));
	}
}

static void put_json_row(struct document *document, const struct counts *counts,
			 const struct count_row *row)
{
	const struct count_spec *counting = counts->counting;
	document_text(document, "name", row->name->text);
	document_open_object(document, "key");
	for (unsigned i = 0; i < counting->key_count; i++)
		if (row->has_keys)
			text_puts(document_json_value(document, counting->formulas[i].text),
				  row->json_keys[i]);
		else if (is_other(counts, row))
			document_text(document, counting->formulas[i].text, OTHER);
	document_close(document);
	document_unsigned(document, "count", (uint64_t)mean_of(counts, row->count));
	put_sum(document_json_value(document, "sum"), counts, row, true);
	if (count_row_sum_overflows(row))
		document_bool(document, "overflow", true);
	if (counting->formulas[FORMULA_HIST].text)
		put_json_bins(document, row);
	else
		document_text(document, "hist", NULL);
	if (is_other(counts, row))
		document_bool(document, "other", true);
	else if (row->is_counter)
		document_bool(document, "counter", true);
	const char *const levels[] = { "socket", "core", "cpu" };
	const int ids[] = { row->group.socket, row->group.core, row->group.cpu };
	for (size_t i = 0; i < COUNT_OF(levels); i++)
		if (ids[i] >= 0)
			document_signed(document, levels[i], ids[i]);
	if (counts->runs) {
		document_unsigned(document, "runs", counts->runs);
		document_number(document, "mean", "%.3f", (double)row->count / runs_of(counts));
		document_number(document, "stddev", "%.3f", deviation_of(counts, row));
	}
}

void counts_print_json(struct text *out, const struct counts *counts,
		       const struct count_interval *interval)
{
	size_t count;
	scoped_free const struct count_row **rows = counts_list(counts, &count);
	struct document document = { out, .format = DOCUMENT_JSON };
	for (size_t i = 0; i < count && !is_cancelled(counts->cancellation); i++) {
		document_open_object(&document, NULL);
		put_json_row(&document, counts, rows[i]);
		if (interval) {
			document_unsigned(&document, "time_ns", interval->end);
			document_unsigned(&document, "interval_ns",
					  interval->end - interval->begin);
		}
		document_close(&document);
	}
}

/* Formats a histogram's value: with a unit if it is a duration, and otherwise to a few digits. */
static struct formatted format_bound(const struct counts *counts, double value)
{
	if (strcmp(counts->counting->formulas[FORMULA_HIST].text, "duration") == 0)
		return duration_format(value);
	struct formatted formatted;
	// printf() is several times faster with an integer.
	if (fabs(value) >= 100 && fabs(value) < 0x1p63)
		snprintf(formatted.text, sizeof(formatted.text), "%lld", llrint(value));
	else
		snprintf(formatted.text, sizeof(formatted.text),
			 fabs(value) >= 100 ? "%.0f" : "%.3g", value);
	return formatted;
}

/* Returns the index of the bar that shows `bin`. There is a bar for each power of two. */
static unsigned bar_of(const struct count_row *row, unsigned bin)
{
	__int128 bound = bin_bound(bin % BIN_NEGATIVE, false);
	unsigned power = row->bin_kind == NUMBER_REAL ? bin % BIN_NEGATIVE / 8 :
			 bound >> 64		      ? 65U :
			 bound			      ? 64U - __builtin_clzll((uint64_t)bound) :
							0;
	return bin < BIN_NEGATIVE ? 128 + power : 127 - power;
}

/* Returns the lower bound of the bar that shows `bin` or, with `is_end`, its upper bound. */
static double bar_bound(const struct count_row *row, unsigned bin, bool is_end)
{
	unsigned bar = bar_of(row, bin), step = is_end ? 1 : -1U;
	for (unsigned nth = bin_position(bin) + step;
	     nth < 2 * BIN_NEGATIVE && bar_of(row, bin_in_order(nth)) == bar; nth += step)
		bin = bin_in_order(nth);
	return count_row_bin_bound(row, bin, is_end);
}

struct bar {
	unsigned index;
	uint64_t count;
	double from, to;
};

/* Appends the line of `bar`. `most` is the count of the row's longest bar. */
static void put_bar(struct text *out, const struct counts *counts, const struct bar *bar,
		    uint64_t most)
{
	text_printf(out, "    %10s to %-10s %13s%s", format_bound(counts, bar->from).text,
		    format_bound(counts, bar->to).text, count_format(bar->count).text,
		    bar->count ? " " : "");
	size_t width = (size_t)ceil((double)bar->count / (double)most * BAR_WIDTH);
	memset(text_reserve(out, width), '#', width);
	out->length += width;
	text_putc(out, '\n');
}

static void put_bars(struct text *out, const struct counts *counts, const struct count_row *row)
{
	struct bar bars[256];
	size_t count = 0;
	uint64_t most = 1;
	for (size_t i = 0; i < row->bin_count; i++) {
		unsigned bin = row->bins[i].number, index = bar_of(row, bin);
		if (!count || bars[count - 1].index != index)
			bars[count++] = (struct bar){ index, 0, bar_bound(row, bin, false),
						      bar_bound(row, bin, true) };
		bars[count - 1].count += row->bins[i].count;
		most = MAX(most, bars[count - 1].count);
	}
	for (size_t i = 0; i < count; i++) {
		// A run of empty bars is shown as one line.
		if (i && bars[i].index > bars[i - 1].index + 1)
			put_bar(out, counts,
				&(struct bar){ .from = bars[i - 1].to, .to = bars[i].from }, most);
		put_bar(out, counts, &bars[i], most);
	}
	text_puts(out, "   ");
	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		text_printf(out, " p%u %s%s", percentiles[i],
			    format_bound(counts, count_row_percentile(row, percentiles[i] / 100.0))
				    .text,
			    i + 1 < COUNT_OF(percentiles) ? "," : "\n");
}

struct line {
	struct text cells[COLUMNS_MAX];
	size_t count;
	size_t first_number;
};

static struct text *add_cell(struct line *line, const char *text)
{
	struct text *cell = &line->cells[line->count++];
	cell->length = 0;
	escape_terminal(cell, text, strlen(text));
	return cell;
}

/* Fills `line` with the cells of `row`, or with the headings if `row` is NULL. */
static void fill_line(struct line *line, const struct counts *counts, const struct count_row *row)
{
	static const char *const headings[] = {
		[GROUP_CPU] = "CPU", [GROUP_CORE] = "CORE", [GROUP_SOCKET] = "SOCKET"
	};
	const struct count_spec *counting = counts->counting;
	line->count = 0;
	add_cell(line, row ? row->name->text : "EVENT");
	struct text *cell =
		counts->grouping ? add_cell(line, row ? "" : headings[counts->grouping]) : NULL;
	if (cell && row && row->group.core >= 0)
		text_printf(cell, "S%d-C%d", row->group.socket, row->group.core);
	else if (cell && row && MAX(row->group.cpu, row->group.socket) >= 0)
		text_signed(cell, MAX(row->group.cpu, row->group.socket));
	for (unsigned i = 0; i < counting->key_count; i++)
		add_cell(line, !row		     ? counting->formulas[i].text :
			       row->has_keys	     ? row->keys[i] :
			       is_other(counts, row) ? OTHER :
						       "");
	line->first_number = line->count;
	add_cell(line, row	    ? count_format((uint64_t)mean_of(counts, row->count)).text :
		       counts->runs ? "MEAN" :
				      "COUNT");
	cell = counts->runs ? add_cell(line, row ? "" : "SPREAD") : NULL;
	if (cell && row)
		text_printf(cell, "+-%.2f%%",
			    row->count ? 100 * deviation_of(counts, row) * runs_of(counts) /
						 (double)row->count :
					 0);
	cell = counting->formulas[FORMULA_SUM].text ? add_cell(line, row ? "" : "SUM") : NULL;
	if (cell && row)
		put_sum(cell, counts, row, false);
}

void counts_print(struct text *out, const struct counts *counts)
{
	size_t count, widths[COLUMNS_MAX] = { 0 };
	scoped_free const struct count_row **rows = counts_list(counts, &count);
	struct line line = { 0 };
	for (size_t i = 0; i <= count && !is_cancelled(counts->cancellation); i++) {
		fill_line(&line, counts, i ? rows[i - 1] : NULL);
		for (size_t column = 0; column < line.count; column++)
			widths[column] = MIN(MAX(widths[column], line.cells[column].length),
					     COLUMN_WIDTH_MAX);
	}
	for (size_t i = 0; i <= count && !is_cancelled(counts->cancellation); i++) {
		fill_line(&line, counts, i ? rows[i - 1] : NULL);
		for (size_t column = 0; column < line.count; column++) {
			int width = (int)widths[column];
			text_printf(out, "%s%*s", column ? "  " : "",
				    column < line.first_number ? -width : width,
				    text_string(&line.cells[column]));
		}
		while (out->data[out->length - 1] == ' ')
			out->length--;
		text_putc(out, '\n');
		if (i && rows[i - 1]->bin_count)
			put_bars(out, counts, rows[i - 1]);
	}
	for (size_t column = 0; column < COLUMNS_MAX; column++)
		text_destroy(&line.cells[column]);
}
