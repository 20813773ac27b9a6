#include "analysis/report/html.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/format/flamegraph.h"
#include "analysis/report/wording.h"
#include "base/escape.h"

enum { WIDTH = 1160, ROW = 20, LETTER = 7, TICKS = 4, DEPTH_MAX = 8 };
enum { HISTOGRAM_WIDTH = 260, HISTOGRAM_HEIGHT = 70, HISTOGRAM_BARS = 40, HISTOGRAMS_MAX = 12 };

static const char style[] = {
#include "report.css.inc"
	0
};

static void put_text(struct text *out, const char *before, const char *text, const char *after)
{
	text_puts(out, before);
	escape_xml(out, text, strlen(text));
	text_puts(out, after);
}

static void chart_begin(struct text *out, const char *kind, int width, int height)
{
	text_printf(out,
		    "<svg class=\"chart %s\" role=\"img\" aria-label=\"%s\" viewBox=\"0 0 %d %d\">",
		    kind, kind, width, height);
}

struct box {
	double x, y, width, height;
};

__attribute__((format(printf, 4, 5))) static void put_box(struct text *out, const char *class,
							  struct box box, const char *format, ...)
{
	scoped_text struct text tip = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&tip, format, args);
	va_end(args);
	text_printf(out, "<rect class=\"%s\" x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\">",
		    class, box.x, box.y, box.width, box.height);
	put_text(out, "<title>", text_string(&tip), "</title></rect>\n");
}

static void put_tick(struct text *out, double x, double width, int y, const char *label)
{
	text_printf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"%s\">%s</text>", x, y,
		    x <= 0     ? "start" :
		    x >= width ? "end" :
				 "middle",
		    label);
}

static void put_time_axis(struct text *out, uint64_t duration, int y)
{
	text_printf(out, "<line x2=\"%d\" y1=\"%d\" y2=\"%d\"/>", WIDTH, y, y);
	for (int i = 0; i <= TICKS; i++)
		put_tick(out, (double)WIDTH * i / TICKS, WIDTH, y + 13,
			 i ? duration_format((double)duration * i / TICKS).text : "0");
}

/* Appends `table`, and destroys it. */
static void put_table(struct text *out, struct table table)
{
	size_t rows = table_rows(&table);
	if (rows)
		text_printf(out, "<h2>%s</h2>\n<div class=\"card\"><table>", table.title);
	for (size_t row = 0; rows && row <= rows; row++) {
		char **cells = table.cells.items + row * table.width;
		text_puts(out, row == 1 ? "<tbody><tr>" : row ? "<tr>" : "<thead><tr>");
		put_text(out, row ? "<td class=\"name\">" : "<th class=\"name\">",
			 cells[table.width - 1], row ? "</td>" : "</th>");
		for (size_t i = 0; i + 1 < table.width; i++)
			put_text(out, row ? "<td>" : "<th>", cells[i], row ? "</td>" : "</th>");
		text_puts(out, row ? "</tr>\n" : "</tr></thead>\n");
	}
	text_puts(out, rows ? "</tbody></table>" : "");
	if (table.left_out)
		text_printf(out, "<p>and %s more; --top shows them</p>",
			    count_format(table.left_out).text);
	text_puts(out, rows ? "</div>\n" : "");
	table_destroy(&table);
}

/*
 * Draws the thread's states. Each step is split among its states, and equal neighbours form one
 * box.
 */
static void put_states(struct text *out, const struct slow_instance *slow)
{
	const struct explanation *explanation = slow->explanation;
	double scale = (double)WIDTH / (double)MAX(slow->instance.duration, 1), x = 0, width = 0;
	int current = TASK_UNKNOWN;
	for (size_t i = 0; i <= (size_t)TIMELINE_STEPS * TASK_STATES; i++) {
		bool is_last = i == (size_t)TIMELINE_STEPS * TASK_STATES;
		int state = (int)(i % TASK_STATES);
		uint64_t spent = is_last ? 0 : explanation->steps[i / TASK_STATES][state];
		if (width > 0 && (is_last || (spent && state != current))) {
			char class[] = "state0";
			class[strlen("state")] = (char)('0' + current);
			put_box(out, class, (struct box){ x, 0, width, ROW - 2 }, "%s, about %s",
				state_words[current], duration_format(width / scale).text);
			x += width;
			width = 0;
		}
		current = spent ? state : current;
		width += (double)spent * scale;
	}
}

/* Draws the instances and events inside a slow instance. Returns how many rows they took. */
static int put_timeline_items(struct text *out, const struct slow_instance *slow, int top)
{
	const struct explanation *explanation = slow->explanation;
	double scale = (double)WIDTH / (double)MAX(slow->instance.duration, 1);
	uint64_t ends[DEPTH_MAX];
	int depth = 0, rows = 0;
	for (const struct timeline_item *item = explanation->timeline_items;
	     item < explanation->timeline_items + explanation->timeline_item_count; item++) {
		while (depth && ends[depth - 1] <= item->offset)
			depth--;
		if (depth == DEPTH_MAX)
			continue;
		rows = MAX(rows, depth + 1);
		struct box box = { MIN((double)item->offset * scale, WIDTH - 2), top + depth * ROW,
				   MAX((double)item->duration * scale, 2), ROW - 2 };
		if (!item->duration) {
			put_box(out, "mark", box, "%s, at %s", item->name,
				duration_format((double)item->offset).text);
			continue;
		}
		ends[depth++] = item->offset + item->duration;
		put_box(out, item->is_syscall ? "syscall" : "pair", box, "%s, %s", item->name,
			duration_format((double)item->duration).text);
		if (box.width > (double)(LETTER * strlen(item->name))) {
			text_printf(out, "<text class=\"label\" x=\"%.1f\" y=\"%.0f\">", box.x + 6,
				    box.y + 13);
			put_text(out, "", item->name, "</text>");
		}
	}
	return rows;
}

static void put_timeline(struct text *out, const struct slow_instance *slow)
{
	scoped_text struct text body = { 0 };
	if (slow->explanation->has_states)
		put_states(&body, slow);
	else
		put_box(&body, "pair", (struct box){ 0, 0, WIDTH, ROW - 2 }, "%s",
			slow->instance.type->name);
	int bottom = ROW + ROW * put_timeline_items(&body, slow, ROW);
	put_time_axis(&body, slow->instance.duration, bottom);
	chart_begin(out, "timeline", WIDTH, bottom + 18);
	text_printf(out, "%s</svg>\n", text_string(&body));
}

static void put_slow(struct text *out, struct report *report, const struct slow_instance *slow)
{
	scoped_free char *title = slow_title(slow),
			 *when_and_where = slow_when_and_where(report, slow);
	text_printf(out, "<div class=\"card slow\"><h3><b>%s</b> ",
		    duration_format((double)slow->instance.duration).text);
	put_text(out, "", title, "</h3>");
	put_text(out, "<p>", when_and_where, "</p>\n");
	put_timeline(out, slow);
	text_puts(out, "<table class=\"causes\">");
	for (size_t i = 0; i < causes_shown(slow); i++) {
		const struct time_cause *cause = &slow->explanation->causes[i];
		scoped_free char *words = cause_describe(cause, slow->explanation);
		text_printf(
			out,
			"<tr><td>%s</td><td>%s</td><td class=\"name\"><i class=\"state%d\"></i>",
			share_format(cause->duration, slow->instance.duration).text,
			duration_format((double)cause->duration).text, cause->state);
		put_text(out, "", words, "</td></tr>\n");
	}
	text_puts(out, "</table>");
	if (slow_caveat(slow))
		put_text(out, "<p>(", slow_caveat(slow), ")</p>");
	text_puts(out, "</div>\n");
}

/* Draws a pair's histogram. Both scales are logarithmic, so one slow call among millions shows. */
static void put_histogram(struct text *out, const struct pair_stats *pair)
{
	double low = log((double)MAX(pair->shortest, 1) / 1.2),
	       span = log((double)MAX(pair->longest, 1) * 1.2) - low;
	uint64_t bars[HISTOGRAM_BARS] = { 0 }, most = 1, p99 = pair_percentile(pair, 990);
	size_t at = 0;
	for (const struct latency_bin *bin;
	     (bin = latency_histogram_next(&pair->latency_histogram, &at));) {
		uint64_t *bar = &bars[(int)((log((double)MAX(bin->longest, 1)) - low) / span *
					    HISTOGRAM_BARS)];
		*bar += bin->count;
		most = MAX(most, *bar);
	}
	put_text(out, "<div class=\"card\"><h3>", pair->type->name, "</h3>");
	text_printf(out, "<p>%s call%s, p50 %s, p99 %s</p>", count_format(pair->count).text,
		    plural(pair->count), duration_format((double)pair_percentile(pair, 500)).text,
		    duration_format((double)p99).text);
	chart_begin(out, "histogram", HISTOGRAM_WIDTH, HISTOGRAM_HEIGHT + 16);
	const double width = (double)HISTOGRAM_WIDTH / HISTOGRAM_BARS;
	for (int i = 0; i < HISTOGRAM_BARS; i++) {
		double from = exp(low + span * i / HISTOGRAM_BARS),
		       to = exp(low + span * (i + 1) / HISTOGRAM_BARS);
		double height = HISTOGRAM_HEIGHT * log1p((double)bars[i]) / log1p((double)most);
		if (bars[i])
			put_box(out, from > (double)p99 ? "tail" : "bar",
				(struct box){ i * width, HISTOGRAM_HEIGHT - height, width - 1,
					      height },
				"%s from %s to %s", count_format(bars[i]).text,
				duration_format(from).text, duration_format(to).text);
	}
	text_printf(out, "<line x2=\"%d\" y1=\"%d\" y2=\"%d\"/>", HISTOGRAM_WIDTH, HISTOGRAM_HEIGHT,
		    HISTOGRAM_HEIGHT);
	for (int i = 0; i <= 2; i++)
		put_tick(out, HISTOGRAM_WIDTH * i / 2.0, HISTOGRAM_WIDTH, HISTOGRAM_HEIGHT + 13,
			 duration_format(exp(low + span * i / 2)).text);
	text_puts(out, "</svg></div>\n");
}

static void put_rates(struct text *out, const struct report *report)
{
	enum { TOP = 18, HEIGHT = 90 };
	const struct rates *rates = &report->rates;
	size_t steps = MIN(report_duration(report) / rates->step + 1, RATE_STEPS);
	uint64_t most = 1;
	for (size_t i = 0; i < steps; i++)
		most = MAX(most, rates->events[i]);
	double width = WIDTH / (double)steps, per_second = 1e9 / (double)rates->step;
	text_puts(out, "<h2>Event rate</h2>\n<div class=\"card\">");
	chart_begin(out, "rate", WIDTH, TOP + HEIGHT + 18);
	text_printf(out, "<text y=\"11\">%s a second%s</text><line x2=\"%d\" y1=\"%d\" y2=\"%d\"/>",
		    count_format((uint64_t)((double)most * per_second)).text,
		    report->lost ? "; red marks are losses" : "", WIDTH, TOP, TOP);
	for (size_t i = 0; i < steps; i++) {
		double height = MAX(HEIGHT * (double)rates->events[i] / (double)most, 1),
		       x = (double)i * width;
		struct formatted when = duration_format((double)(i * rates->step));
		if (rates->events[i])
			put_box(out, "bar",
				(struct box){ x, TOP + HEIGHT - height, width * 0.85, height },
				"%s a second, at %s",
				count_format((uint64_t)((double)rates->events[i] * per_second))
					.text,
				when.text);
		if (rates->lost[i])
			put_box(out, "lost", (struct box){ x, TOP - 4, width * 0.85, 8 },
				"%s lost, at %s", count_format(rates->lost[i]).text, when.text);
	}
	put_time_axis(out, steps * rates->step, TOP + HEIGHT);
	text_puts(out, "</svg></div>\n");
}

static void put_head(struct text *out, struct report *report, const char *title)
{
	scoped_free char *summary = report_summary(report);
	text_puts(out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
		       "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		       "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
		       "<meta name=\"viewport\" content=\"width=device-width, "
		       "initial-scale=1\">\n");
	put_text(out, "<title>", title, " - weft report</title>\n");
	text_printf(out, "<style>\n%s</style></head>\n<body><main>\n", style);
	put_text(out, "<h1>", title, "</h1>");
	put_text(out, "<p>", summary, "</p>\n");
	text_puts(out, report->notes.count ? "<ul class=\"card notes\">" : "");
	for (size_t i = 0; i < report->notes.count; i++)
		put_text(out, "<li>", report->notes.items[i], "</li>\n");
	text_puts(out, report->notes.count ? "</ul>\n" : "");
}

void report_print_html(struct text *out, struct report *report, const char *title)
{
	put_head(out, report, title);
	put_table(out, table_of_outstanding(report));
	if (report->slow_count)
		text_puts(out, "<h2>Slowest</h2>\n");
	for (size_t i = 0; i < report->slow_count; i++)
		put_slow(out, report, report->slowest[i]);
	if (report->pair_count)
		text_puts(out, "<h2>Latencies</h2>\n<p>Both scales are logarithmic. Red is past "
			       "the 99th percentile.</p>\n<div class=\"grid\">");
	for (size_t i = 0; i < MIN(report->pair_count, MIN(report->options->top, HISTOGRAMS_MAX));
	     i++)
		put_histogram(out, report->pairs[i]);
	text_puts(out, report->pair_count ? "</div>\n" : "");
	put_table(out, table_of_pairs(report));
	put_table(out, table_of_unfinished(report));
	if (report->event_total)
		put_rates(out, report);
	put_table(out, table_of_threads(report));
	if (report->profile.stacks) {
		text_puts(out, "<h2>Flame graph</h2>\n<div class=\"card\">");
		flamegraph_draw(out, &report->profile,
				report->is_sampled ? "Stacks of samples" : "Stacks of events",
				"stacks");
		text_puts(out, "</div>\n");
	}
	put_table(out, table_of_stacks(report));
	put_table(out, table_of_events(report));
	put_table(out, table_of_losses(report));
	text_puts(out, "</main></body></html>\n");
}
