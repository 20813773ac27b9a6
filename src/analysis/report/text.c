#include "analysis/report/text.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/report/wording.h"

enum { COLUMNS_MAX = 16, LINE_WIDTH = 96 };

static void put_title(struct text *out, const struct report *report, const char *title)
{
	text_printf(out, report->printer.colour ? "\n\033[1m%s\033[m\n" : "\n%s\n", title);
}

/* Appends `table`, and destroys it. */
static void put_table(struct text *out, const struct report *report, struct table table)
{
	int widths[COLUMNS_MAX] = { 0 };
	for (size_t i = 0; i < table.cells.count; i++)
		widths[i % table.width] =
			MAX(widths[i % table.width], (int)strlen(table.cells.items[i]));
	if (table_rows(&table))
		put_title(out, report, table.title);
	for (size_t i = 0; table_rows(&table) && i < table.cells.count; i++) {
		bool is_last = i % table.width == table.width - 1;
		text_printf(out, is_last ? "  %*s\n" : "  %*s",
			    is_last ? 0 : widths[i % table.width], table.cells.items[i]);
	}
	if (table.left_out)
		text_printf(out, "  and %s more; --top shows them\n",
			    count_format(table.left_out).text);
	table_destroy(&table);
}

static void put_slow(struct text *out, struct report *report, const struct slow_instance *slow)
{
	const struct explanation *explanation = slow->explanation;
	scoped_free char *title = slow_title(slow),
			 *when_and_where = slow_when_and_where(report, slow);
	text_printf(out, "  %8s  %s\n%12s%s\n",
		    duration_format((double)slow->instance.duration).text, title, "",
		    when_and_where);
	for (size_t i = 0; i < causes_shown(slow); i++) {
		const struct time_cause *cause = &explanation->causes[i];
		scoped_free char *words = cause_describe(cause, explanation);
		text_printf(out, "%12s%5s  %7s  %s\n", "",
			    share_format(cause->duration, slow->instance.duration).text,
			    duration_format((double)cause->duration).text, words);
	}
	if (slow_caveat(slow))
		text_printf(out, "%12s(%s)\n", "", slow_caveat(slow));
}

static void put_note(struct text *out, const char *note)
{
	for (const char *prefix = "  - "; *note; prefix = "    ") {
		size_t length = strlen(note);
		const char *space = length > LINE_WIDTH ? memrchr(note, ' ', LINE_WIDTH) : NULL;
		length = space ? (size_t)(space - note) : length;
		text_printf(out, "%s%.*s\n", prefix, (int)length, note);
		note += length + (space != NULL);
	}
}

void report_print_text(struct text *out, struct report *report)
{
	scoped_free char *summary = report_summary(report);
	text_printf(out, "%s\n", summary);
	put_table(out, report, table_of_outstanding(report));
	put_table(out, report, table_of_pairs(report));
	if (report->slow_count)
		put_title(out, report, "Slowest");
	for (size_t i = 0; i < report->slow_count; i++)
		put_slow(out, report, report->slowest[i]);
	put_table(out, report, table_of_unfinished(report));
	put_table(out, report, table_of_threads(report));
	put_table(out, report, table_of_stacks(report));
	put_table(out, report, table_of_events(report));
	put_table(out, report, table_of_losses(report));
	if (report->notes.count)
		put_title(out, report, "Notes");
	for (size_t i = 0; i < report->notes.count; i++)
		put_note(out, report->notes.items[i]);
}
