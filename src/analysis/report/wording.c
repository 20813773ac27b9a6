#include "analysis/report/wording.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analysis/format/syscall_values.h"
#include "base/escape.h"

enum { FRAMES_SHOWN = 6, CAUSES_SHOWN = 5 };

const char *const state_words[TASK_STATES] = { "not in the trace", "on a CPU", "waiting for a CPU",
					       "blocked" };

struct formatted share_format(uint64_t part, uint64_t whole)
{
	double percent = whole ? 100 * (double)part / (double)whole : 0;
	struct formatted out;
	snprintf(out.text, sizeof(out.text), "%.*f%%",
		 percent < 9.95 || (percent > 99 && percent < 99.95), percent);
	return out;
}

static struct formatted rate_format(const struct report *report, uint64_t count)
{
	double rate = (double)count * 1e9 / (double)MAX(report_duration(report), 1);
	struct formatted out = count_format((uint64_t)MIN(rate + 0.5, 1e18));
	if (rate < 100)
		snprintf(out.text, sizeof(out.text), "%.3g", rate);
	return report_duration(report) ? out : (struct formatted){ "-" };
}

void table_destroy(struct table *table)
{
	strings_destroy(&table->cells);
}

static void add_cell(struct table *table, const char *text)
{
	*array_push(table->cells.items, table->cells.count) = escape_terminal_copy(text);
}

static void add_duration(struct table *table, uint64_t duration)
{
	add_cell(table, duration_format((double)duration).text);
}

/* Begins a table that would have `rows` rows without --top. `headings` has commas between them. */
static struct table table_begin(const struct report *report, const char *title,
				const char *headings, size_t rows)
{
	struct table table = { title, .left_out = rows - MIN(rows, report->options->top) };
	strings_split(&table.cells, headings);
	table.width = table.cells.count;
	return table;
}

struct table table_of_pairs(const struct report *report)
{
	struct table table = table_begin(report, "Pairs",
					 "calls,total,self,p50,p90,p99,max,errors,pair",
					 report->pair_count);
	for (size_t i = 0; i < report->pair_count - table.left_out; i++) {
		const struct pair_stats *pair = report->pairs[i];
		add_cell(&table, count_format(pair->count).text);
		const uint64_t durations[] = { pair->total,
					       pair->self_time,
					       pair_percentile(pair, 500),
					       pair_percentile(pair, 900),
					       pair_percentile(pair, 990),
					       pair->longest };
		for (size_t k = 0; k < COUNT_OF(durations); k++)
			add_duration(&table, durations[k]);
		add_cell(&table, pair->may_have_errors ? "?" :
				 pair->errors	       ? count_format(pair->errors).text :
							 "");
		add_cell(&table, pair->type->name);
	}
	return table;
}

static int compare_unfinished(const void *a, const void *b)
{
	const struct pair_stats *x = *(void *const *)a, *y = *(void *const *)b;
	uint64_t first = x->longest_unfinished.duration, second = y->longest_unfinished.duration;
	return first != second ? (first < second ? 1 : -1) : strcmp(x->type->name, y->type->name);
}

struct table table_of_unfinished(const struct report *report)
{
	scoped_free const struct pair_stats **pairs = NULL;
	size_t count = 0;
	for (size_t i = 0; i < report->all_pair_count; i++)
		if (report->pairs[i]->unfinished)
			*array_push(pairs, count) = report->pairs[i];
	if (pairs)
		qsort(pairs, count, sizeof(void *), compare_unfinished);
	struct table table = table_begin(report, "Unfinished", "count,longest,pair", count);
	for (size_t i = 0; pairs && i < count - table.left_out; i++) {
		const struct pair_stats *pair = pairs[i];
		add_cell(&table, count_format(pair->unfinished).text);
		add_duration(&table, pair->longest_unfinished.duration);
		scoped_free char *name = escape_terminal_copy(pair->type->name);
		scoped_free char *thread = thread_title(pair->longest_unfinished.thread);
		*array_push(table.cells.items, table.cells.count) =
			xasprintf("%s on %s", name, thread);
	}
	return table;
}

struct table table_of_threads(const struct report *report)
{
	bool has_states = report->state.infos.has_switches;
	struct table table = table_begin(
		report, "Threads",
		has_states ? "running,waiting,blocked,switches,events,thread" : "events,thread",
		report->thread_count);
	for (size_t i = 0; i < report->thread_count - table.left_out; i++) {
		const struct thread_stats *row = &report->threads[i];
		for (int state = TASK_RUNNING; has_states && state < TASK_STATES; state++)
			add_cell(&table, row->has_states ?
						 duration_format((double)row->spent[state]).text :
						 "-");
		if (has_states)
			add_cell(&table, row->has_states ? count_format(row->switches).text : "-");
		add_cell(&table, count_format(row->events).text);
		*array_push(table.cells.items, table.cells.count) = thread_title(row->thread);
	}
	return table;
}

static void add_frames(struct table *table, const struct hot_stack *stack)
{
	struct text frames = { 0 };
	for (size_t i = stack->depth - 1; i > 0 && i + FRAMES_SHOWN >= stack->depth; i--)
		text_printf(&frames, "%s%s", frames.length ? " < " : "", stack->frames[i]->name);
	text_printf(&frames, "%s (%s)", stack->depth > FRAMES_SHOWN + 1 ? " < ..." : "",
		    stack->frames[0]->name);
	*array_push(table->cells.items, table->cells.count) = text_take(&frames);
}

struct table table_of_stacks(const struct report *report)
{
	const struct hot_stacks *hot = &report->stacks;
	struct table table = table_begin(
		report, report->is_sampled ? "Hot stacks, of samples" : "Hot stacks, of events",
		"count,share,innermost frames", hot->count + hot->left_out);
	for (size_t i = 0; i < hot->count; i++) {
		add_cell(&table, count_format(hot->items[i].weight).text);
		add_cell(&table,
			 share_format(hot->items[i].weight, report->profile.root.total).text);
		add_frames(&table, &hot->items[i]);
	}
	return table;
}

struct table table_of_outstanding(const struct report *report)
{
	const struct hot_stacks *hot = &report->outstanding;
	struct table table = table_begin(report, "Memory never freed",
					 "bytes,blocks,innermost frames",
					 hot->count + hot->left_out);
	if (!report->options->finds_outstanding)
		return table;
	add_cell(&table, count_format(report->heap.profile.root.total).text);
	add_cell(&table, count_format(report->heap.block_count).text);
	add_cell(&table, "in all");
	for (const struct hot_stack *stack = hot->items; stack < hot->items + hot->count; stack++) {
		add_cell(&table, count_format(stack->weight).text);
		add_cell(&table, count_format(stack->frames[stack->depth - 1]->block_count).text);
		add_frames(&table, stack);
	}
	return table;
}

struct table table_of_events(const struct report *report)
{
	struct table table =
		table_begin(report, "Events", "count,per second,event", report->event_count);
	for (size_t i = 0; i < report->event_count - table.left_out; i++) {
		add_cell(&table, count_format(report->events[i].count).text);
		add_cell(&table, rate_format(report, report->events[i].count).text);
		add_cell(&table, report->events[i].name);
	}
	return table;
}

struct table table_of_losses(const struct report *report)
{
	struct table table = table_begin(report, "Losses", "count,cause", 0);
	for (size_t i = 0; i < report->loss_count; i++) {
		const struct loss_cause *cause = report->losses[i].cause;
		add_cell(&table, count_format(report->losses[i].count).text);
		*array_push(table.cells.items, table.cells.count) =
			xasprintf("%s: %s", cause->name, cause->reason);
	}
	return table;
}

char *report_summary(struct report *report)
{
	struct text text = { 0 };
	text_printf(&text, "%s event%s", count_format(report->event_total).text,
		    plural(report->event_total));
	if (report_duration(report))
		text_printf(&text, " in %s from %s, %s a second",
			    duration_format((double)report_duration(report)).text,
			    report_time_format(report, report->state.first).text,
			    rate_format(report, report->event_total).text);
	text_printf(&text, "; %s lost", report->lost ? count_format(report->lost).text : "none");
	text_puts(&text,
		  reader_is_damaged(report->printer.reader) ? ", but the trace is damaged" : "");
	return text_take(&text);
}

char *slow_title(const struct slow_instance *slow)
{
	const struct pair_instance *instance = &slow->instance;
	struct text title = { 0 };
	escape_terminal(&title, instance->type->name, strlen(instance->type->name));
	text_puts(&title, slow->fields ? slow->fields : "");
	const char *error =
		instance->type->kind == PAIR_SYSCALL ? syscall_error_name(instance->ret) : NULL;
	if (instance->is_unfinished)
		text_puts(&title, " (unfinished)");
	else if (slow->has_entry && instance->has_ret && instance->may_have_failed)
		text_printf(&title, " ret=0x%" PRIx64, (uint64_t)instance->ret);
	else if (slow->has_entry && instance->ret)
		text_printf(&title, error ? " ret=%" PRId64 " (%s)" : " ret=%" PRId64 "%s",
			    instance->ret, error ? error : "");
	return text_take(&title);
}

char *slow_when_and_where(struct report *report, const struct slow_instance *slow)
{
	const struct pair_instance *instance = &slow->instance;
	struct text text = { 0 };
	scoped_free char *thread = thread_title(instance->thread);
	text_printf(&text, "at %s", report_time_format(report, instance->begin).text);
	if (instance->thread->tid > 0 || instance->thread->pid > 0)
		text_printf(&text, " on %s", thread);
	for (size_t i = 0; i < report->pair_count; i++) {
		uint64_t median = report->pairs[i]->type == instance->type ?
					  pair_percentile(report->pairs[i], 500) :
					  0;
		if (median && instance->duration / median >= 2)
			text_printf(&text, ", %s times the median",
				    count_format(instance->duration / median).text);
	}
	return text_take(&text);
}

char *cause_describe(const struct time_cause *cause, const struct explanation *explanation)
{
	struct text text = { 0 };
	text_puts(&text, state_words[cause->state]);
	if (cause->syscall)
		text_printf(&text, " in %s", cause->syscall);
	if (cause->by)
		text_printf(&text, cause->state == TASK_BLOCKED ? ", woken by %s" : ", behind %s",
			    cause->by);
	if (cause->by && cause->state == TASK_BLOCKED && cause->source == WAKE_UNKNOWN &&
	    !strstr(cause->by, OR_AN_INTERRUPT))
		text_puts(&text, OR_AN_INTERRUPT);
	if (cause->times > 1 && cause->state != TASK_RUNNING)
		text_printf(&text, " (%s times)", count_format(cause->times).text);
	if (cause->state == TASK_RUNNING && !cause->syscall && explanation->hot_function)
		text_printf(&text, ", with %s of the samples in %s",
			    share_format(explanation->hot_samples, explanation->samples).text,
			    explanation->hot_function);
	return text_take(&text);
}

const char *slow_caveat(const struct slow_instance *slow)
{
	if (slow->instance.ends_on_other_thread)
		return "it ended on another thread, so the time of one thread cannot explain it";
	if (slow->explanation->is_incomplete && slow->explanation->has_states)
		return "events are missing from this period, so these percentages may be wrong";
	if (slow->instance.may_have_died && !instance_may_have_unwound(&slow->instance))
		return "its thread may have died instead, which this trace would not show";
	return instance_may_have_unwound(&slow->instance) ?
		       "the trace has no return, but an exception or a longjmp may have ended the "
		       "call" :
		       NULL;
}

size_t causes_shown(const struct slow_instance *slow)
{
	const struct explanation *explanation = slow->explanation;
	size_t count = 0;
	while (explanation->has_states && count < MIN(explanation->cause_count, CAUSES_SHOWN) &&
	       explanation->causes[count].duration >= slow->instance.duration / 200)
		count++;
	return count;
}
