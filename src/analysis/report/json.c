#include "analysis/report/json.h"

#include <stdlib.h>

#include "analysis/state/wakers.h"
#include "base/document.h"
#include "base/float_text.h"

static const char *const state_keys[TASK_STATES] = { "unknown", "running", "waiting", "blocked" };

static void put_time(struct document *document, const struct report *report, const char *key,
		     int64_t wall_time)
{
	document_optional(document, key, report->state.has_begun,
			  (int64_t)((uint64_t)wall_time - report->state.clock_offset));
}

static void put_thread(struct document *document, const struct thread *thread)
{
	const char *name = thread_latest_name(thread);
	const char *process = thread_process_name(thread);
	document_text(document, "process", *process ? process : NULL);
	document_text(document, "thread", *name ? name : NULL);
	document_optional(document, "vpid", thread->pid >= 0, thread->pid);
	document_optional(document, "vtid", thread->tid >= 0, thread->tid);
	document_optional(document, "pid_ns", thread->event_pid_ns, thread->event_pid_ns);
}

static void put_states(struct document *document, bool are_known, const uint64_t *spent)
{
	for (int state = TASK_RUNNING; state < TASK_STATES; state++) {
		scoped_free char *key = xasprintf("%s_ns", state_keys[state]);
		document_optional(document, key, are_known, are_known ? (int64_t)spent[state] : 0);
	}
}

/* Opens an object with an instance's members. The caller may add more, and closes it. */
static void put_instance(struct document *document, const struct pair_instance *instance)
{
	document_open_object(document, NULL);
	document_unsigned(document, "duration_ns", instance->duration);
	document_signed(
		document, "time_ns",
		(int64_t)((uint64_t)instance->begin - instance->thread->recording->clock_offset));
	document_optional(document, "ret", instance->has_ret && !instance->may_have_failed,
			  instance->ret);
	document_bool(document, "unfinished", instance->is_unfinished);
	if (instance_may_have_unwound(instance))
		document_bool(document, "may_have_unwound", true);
	if (instance->may_have_died)
		document_bool(document, "may_have_died", true);
	put_thread(document, instance->thread);
}

static void put_pair(struct document *document, const struct pair_stats *pair)
{
	document_open_object(document, pair->type->name);
	document_unsigned(document, "count", pair->count);
	document_text(document, "kind", pair_kind_names[pair->type->kind]);
	document_unsigned(document, "total_ns", pair->total);
	document_unsigned(document, "self_ns", pair->self_time);
	document_unsigned(document, "min_ns", pair->shortest);
	document_unsigned(document, "p50_ns", pair_percentile(pair, 500));
	document_unsigned(document, "p90_ns", pair_percentile(pair, 900));
	document_unsigned(document, "p99_ns", pair_percentile(pair, 990));
	document_unsigned(document, "p999_ns", pair_percentile(pair, 999));
	document_unsigned(document, "max_ns", pair->longest);
	document_optional(document, "errors", !pair->may_have_errors, (int64_t)pair->errors);
	document_open_list(document, "slowest");
	for (size_t i = 0; i < pair->slow_count; i++) {
		put_instance(document, &pair->slowest[i].instance);
		document_close(document);
	}
	document_close(document);
	document_close(document);
}

static void put_unfinished(struct document *document, const struct report *report, bool are_sure)
{
	document_open_list(document, are_sure ? "unfinished" : "maybe_unfinished");
	for (size_t i = 0; i < report->all_pair_count; i++) {
		const struct pair_stats *pair = report->pairs[i];
		uint64_t count = are_sure ? pair->unfinished : pair->maybe_unfinished;
		if (!count)
			continue;
		put_instance(document,
			     are_sure ? &pair->longest_unfinished : &pair->longest_silent);
		document_text(document, "name", pair->type->name);
		document_unsigned(document, "count", count);
		document_close(document);
	}
	document_close(document);
}

static void put_slow(struct document *document, const struct slow_instance *slow)
{
	const struct explanation *explanation = slow->explanation;
	put_instance(document, &slow->instance);
	document_text(document, "name", slow->instance.type->name);
	document_text(document, "fields",
		      slow->fields ? slow->fields + (*slow->fields == ' ') : NULL);
	put_states(document, explanation->has_states, explanation->spent);
	document_text(document, "hot_function", explanation->hot_function);
	document_bool(document, "incomplete", explanation->is_incomplete);
	document_open_list(document, "causes");
	for (size_t i = 0; explanation->has_states && i < explanation->cause_count; i++) {
		const struct time_cause *cause = &explanation->causes[i];
		document_open_object(document, NULL);
		document_text(document, "state", state_keys[cause->state]);
		document_unsigned(document, "duration_ns", cause->duration);
		document_text(document, "syscall", cause->syscall);
		document_text(document, "by", cause->by);
		if (cause->source != WAKE_UNKNOWN)
			document_text(document, "wake_source", wake_source_name(cause->source));
		document_close(document);
	}
	document_close(document);
	document_close(document);
}

static void put_counts(struct document *document, const struct report *report)
{
	document_open_object(document, "events");
	for (size_t i = 0; i < report->event_count; i++)
		document_unsigned(document, report->events[i].name, report->events[i].count);
	document_close(document);
	document_open_object(document, "per_second");
	for (size_t i = 0; report_duration(report) && i < report->event_count; i++)
		text_float(document_json_value(document, report->events[i].name),
			   (double)report->events[i].count * 1e9 / (double)report_duration(report),
			   true);
	document_close(document);
	document_open_object(document, "lost");
	document_unsigned(document, "total", report->lost);
	document_open_object(document, "by_cause");
	for (size_t i = 0; i < report->loss_count; i++)
		document_unsigned(document, report->losses[i].cause->name, report->losses[i].count);
	document_close(document);
	document_close(document);
	document_bool(document, "damaged", reader_is_damaged(report->printer.reader));
	put_time(document, report, "begin_ns", report->state.first);
	put_time(document, report, "end_ns", report->state.last);
	put_time(document, report, "whole_from_ns",
		 report->state.whole_from > report->state.first ? report->state.whole_from :
								  report->state.first);
	document_unsigned(document, "paused_ns", report->paused);
}

static void put_unmatched(struct document *document, const struct trace_state *state)
{
	document_open_object(document, "unmatched");
	for (size_t i = 0; i < state->infos.pair_count; i++) {
		const struct unmatched_counts *unmatched = &state->infos.pairs[i]->unmatched;
		if (!unmatched->without_end && !unmatched->without_start &&
		    !unmatched->across_losses)
			continue;
		document_open_object(document, state->infos.pairs[i]->name);
		document_unsigned(document, "unended", unmatched->without_end);
		document_unsigned(document, "unbegun", unmatched->without_start);
		document_unsigned(document, "across_losses", unmatched->across_losses);
		document_close(document);
	}
	document_close(document);
}

static void put_stacks(struct document *document, const struct hot_stacks *hot, bool are_of_memory)
{
	document_open_list(document, "stacks");
	for (const struct hot_stack *stack = hot->items; stack < hot->items + hot->count; stack++) {
		document_open_object(document, NULL);
		document_unsigned(document, are_of_memory ? "bytes" : "count", stack->weight);
		if (are_of_memory)
			document_unsigned(document, "blocks",
					  stack->frames[stack->depth - 1]->block_count);
		document_text(document, "process", stack->frames[0]->name);
		document_open_list(document, "frames");
		for (size_t i = stack->depth - 1; i > 0; i--)
			document_text(document, NULL, stack->frames[i]->name);
		document_close(document);
		document_close(document);
	}
	document_close(document);
}

static void put_threads(struct document *document, const struct report *report)
{
	document_open_list(document, "threads");
	for (size_t i = 0; i < report->thread_count; i++) {
		const struct thread_stats *row = &report->threads[i];
		document_open_object(document, NULL);
		document_unsigned(document, "events", row->events);
		put_thread(document, row->thread);
		put_states(document, row->has_states, row->spent);
		document_close(document);
	}
	document_close(document);
}

void report_print_json(struct text *out, struct report *report)
{
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	put_counts(&document, report);
	document_open_object(&document, "pairs");
	for (size_t i = 0; i < report->pair_count; i++)
		put_pair(&document, report->pairs[i]);
	document_close(&document);
	put_unmatched(&document, &report->state);
	put_unfinished(&document, report, true);
	put_unfinished(&document, report, false);
	document_open_list(&document, "slowest");
	for (size_t i = 0; i < report->slow_count; i++)
		put_slow(&document, report->slowest[i]);
	document_close(&document);
	put_threads(&document, report);
	put_stacks(&document, &report->stacks, false);
	if (report->options->finds_outstanding) {
		document_open_object(&document, "outstanding");
		document_unsigned(&document, "bytes", report->heap.profile.root.total);
		document_unsigned(&document, "blocks", report->heap.block_count);
		put_stacks(&document, &report->outstanding, true);
		document_close(&document);
	}
	document_strings(&document, "notes", &report->notes);
	document_close(&document);
}
