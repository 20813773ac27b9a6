/* A report as one JSON object. */
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/report/report.h"
#include "analysis/state/wakers.h"
#include "base/facts.h"
#include "base/float_text.h"

static const char *const state_keys[TASK_STATES] = { "unknown", "running", "waiting", "blocked" };

/* Begins a list's next item, or an object's next key. */
static void put_comma(struct text *out)
{
	text_puts(out, strchr("{[", out->data[out->length - 1]) ? "" : ", ");
}

static void put_key(const struct facts *facts, const char *key)
{
	put_comma(facts->out);
	facts_quote(facts, key);
	text_puts(facts->out, ": ");
}

static void put_if(const struct facts *facts, const char *key, bool is_known, int64_t number)
{
	facts_plain(facts, key, is_known ? "" : "null");
	if (is_known)
		text_signed(facts->out, number);
}

static void put_time(const struct facts *facts, const struct report *report, const char *key,
		     int64_t wall_time)
{
	put_if(facts, key, report->state.has_begun,
	       (int64_t)((uint64_t)wall_time - report->state.clock_offset));
}

static void put_thread(const struct facts *facts, const struct thread *thread)
{
	const char *name = thread_own_name(thread);
	const char *process = thread_process_name(thread);
	facts_text(facts, "process", *process ? process : NULL);
	facts_text(facts, "thread", *name ? name : NULL);
	put_if(facts, "vpid", thread->pid >= 0, thread->pid);
	put_if(facts, "vtid", thread->tid >= 0, thread->tid);
	put_if(facts, "pid_ns", thread->named_ns, thread->named_ns);
}

static void put_states(const struct facts *facts, bool are_known, const uint64_t *spent)
{
	for (int state = TASK_RUNNING; state < TASK_STATES; state++) {
		scoped_free char *key = xasprintf("%s_ns", state_keys[state]);
		put_if(facts, key, are_known, are_known ? (int64_t)spent[state] : 0);
	}
}

/* It leaves the object open. */
static void put_instance(const struct facts *facts, const struct instance *instance)
{
	put_comma(facts->out);
	text_printf(facts->out, "{\"duration_ns\": %" PRIu64, instance->duration);
	put_if(facts, "time_ns", true,
	       (int64_t)((uint64_t)instance->begin - instance->thread->tasks->clock_offset));
	put_if(facts, "ret", instance->has_ret && !instance->may_have_failed, instance->ret);
	facts_plain(facts, "unfinished", instance->is_unfinished ? "true" : "false");
	if (instance_may_be_left(instance))
		facts_plain(facts, "may_have_unwound", "true");
	if (instance->may_have_died)
		facts_plain(facts, "may_have_died", "true");
	put_thread(facts, instance->thread);
}

static void put_pair(const struct facts *facts, const struct pair_figures *pair)
{
	put_key(facts, pair->type->name);
	text_printf(facts->out, "{\"count\": %" PRIu64, pair->count);
	facts_text(facts, "kind", pair_kind_names[pair->type->kind]);
	facts_number(facts, "total_ns", pair->total);
	facts_number(facts, "self_ns", pair->self);
	facts_number(facts, "min_ns", pair->shortest);
	facts_number(facts, "p50_ns", pair_percentile(pair, 500));
	facts_number(facts, "p90_ns", pair_percentile(pair, 900));
	facts_number(facts, "p99_ns", pair_percentile(pair, 990));
	facts_number(facts, "p999_ns", pair_percentile(pair, 999));
	facts_number(facts, "max_ns", pair->longest);
	put_if(facts, "errors", !pair->may_have_errors, (int64_t)pair->errors);
	facts_plain(facts, "slowest", "[");
	for (size_t i = 0; i < pair->slow_count; i++) {
		put_instance(facts, &pair->slowest[i].instance);
		text_putc(facts->out, '}');
	}
	text_puts(facts->out, "]}");
}

static void put_unfinished(const struct facts *facts, const struct report *report, bool are_sure)
{
	facts_plain(facts, are_sure ? "unfinished" : "maybe_unfinished", "[");
	for (size_t i = 0; i < report->all_pair_count; i++) {
		const struct pair_figures *pair = report->pairs[i];
		uint64_t count = are_sure ? pair->unfinished : pair->maybe_unfinished;
		if (!count)
			continue;
		put_instance(facts, are_sure ? &pair->longest_unfinished : &pair->quietest);
		facts_text(facts, "name", pair->type->name);
		facts_number(facts, "count", count);
		text_putc(facts->out, '}');
	}
	text_putc(facts->out, ']');
}

static void put_slow(const struct facts *facts, const struct slow_instance *slow)
{
	const struct explanation *explanation = slow->explanation;
	put_instance(facts, &slow->instance);
	facts_text(facts, "name", slow->instance.type->name);
	facts_text(facts, "fields", slow->fields ? slow->fields + (*slow->fields == ' ') : NULL);
	put_states(facts, explanation->has_states, explanation->spent);
	facts_text(facts, "hot_function", explanation->hot_function);
	facts_plain(facts, "incomplete", explanation->is_doubtful ? "true" : "false");
	facts_plain(facts, "causes", "[");
	for (size_t i = 0; explanation->has_states && i < explanation->cause_count; i++) {
		const struct cause *cause = &explanation->causes[i];
		put_comma(facts->out);
		text_printf(facts->out, "{\"state\": \"%s\"", state_keys[cause->state]);
		facts_number(facts, "duration_ns", cause->duration);
		facts_text(facts, "syscall", cause->syscall);
		facts_text(facts, "by", cause->by);
		if (cause->source != WAKE_UNKNOWN)
			facts_text(facts, "wake_source", wake_source_name(cause->source));
		text_putc(facts->out, '}');
	}
	text_puts(facts->out, "]}");
}

static void put_counts(const struct facts *facts, const struct report *report)
{
	struct text *out = facts->out;
	text_puts(out, "{\"events\": {");
	for (size_t i = 0; i < report->event_count; i++) {
		put_key(facts, report->events[i].name);
		text_unsigned(out, report->events[i].count, 0);
	}
	text_puts(out, "}, \"per_second\": {");
	for (size_t i = 0; report_duration(report) && i < report->event_count; i++) {
		put_key(facts, report->events[i].name);
		text_real(out,
			  (double)report->events[i].count * 1e9 / (double)report_duration(report),
			  true);
	}
	text_printf(out, "}, \"lost\": {\"total\": %" PRIu64 ", \"by_cause\": {", report->lost);
	for (size_t i = 0; i < report->loss_count; i++) {
		put_key(facts, report->losses[i].cause->name);
		text_unsigned(out, report->losses[i].count, 0);
	}
	text_puts(out, "}}");
	facts_plain(facts, "damaged", reader_is_damaged(report->printer.reader) ? "true" : "false");
	put_time(facts, report, "begin_ns", report->state.first);
	put_time(facts, report, "end_ns", report->state.last);
	put_time(facts, report, "whole_from_ns",
		 report->state.whole_from > report->state.first ? report->state.whole_from :
								  report->state.first);
	facts_number(facts, "paused_ns", report->paused);
}

static void put_unmatched(const struct facts *facts, const struct trace_state *state)
{
	facts_plain(facts, "unmatched", "{");
	for (size_t i = 0; i < state->infos.pair_count; i++) {
		const struct unmatched *unmatched = &state->infos.pairs[i]->unmatched;
		if (!unmatched->unended && !unmatched->unbegun && !unmatched->doubtful)
			continue;
		put_key(facts, state->infos.pairs[i]->name);
		text_printf(facts->out,
			    "{\"unended\": %" PRIu64 ", \"unbegun\": %" PRIu64
			    ", \"across_losses\": %" PRIu64 "}",
			    unmatched->unended, unmatched->unbegun, unmatched->doubtful);
	}
	text_putc(facts->out, '}');
}

static void put_stacks(const struct facts *facts, const struct hot_stacks *hot, bool are_of_memory)
{
	facts_plain(facts, "stacks", "[");
	for (const struct hot_stack *stack = hot->items; stack < hot->items + hot->count; stack++) {
		put_comma(facts->out);
		text_printf(facts->out, "{\"%s\": %" PRIu64, are_of_memory ? "bytes" : "count",
			    stack->weight);
		if (are_of_memory)
			facts_number(facts, "blocks", stack->frames[stack->depth - 1]->tally);
		facts_text(facts, "process", stack->frames[0]->name);
		facts_plain(facts, "frames", "[");
		for (size_t i = stack->depth - 1; i > 0; i--) {
			put_comma(facts->out);
			facts_quote(facts, stack->frames[i]->name);
		}
		text_puts(facts->out, "]}");
	}
	text_putc(facts->out, ']');
}

void report_print_json(struct text *out, struct report *report)
{
	const struct facts facts = { out, true };
	put_counts(&facts, report);
	facts_plain(&facts, "pairs", "{");
	for (size_t i = 0; i < report->pair_count; i++)
		put_pair(&facts, report->pairs[i]);
	text_putc(out, '}');
	put_unmatched(&facts, &report->state);
	put_unfinished(&facts, report, true);
	put_unfinished(&facts, report, false);
	facts_plain(&facts, "slowest", "[");
	for (size_t i = 0; i < report->slow_count; i++)
		put_slow(&facts, report->slowest[i]);
	text_puts(out, "], \"threads\": [");
	for (size_t i = 0; i < report->thread_count; i++) {
		const struct thread_figures *row = &report->threads[i];
		put_comma(out);
		text_printf(out, "{\"events\": %" PRIu64, row->events);
		put_thread(&facts, row->thread);
		put_states(&facts, row->is_followed, row->spent);
		text_putc(out, '}');
	}
	text_putc(out, ']');
	put_stacks(&facts, &report->stacks, false);
	if (report->options->finds_outstanding) {
		text_printf(out, ", \"outstanding\": {\"bytes\": %" PRIu64 ", \"blocks\": %" PRIu64,
			    report->heap.profile.root.total, report->heap.block_count);
		put_stacks(&facts, &report->outstanding, true);
		text_putc(out, '}');
	}
	facts_list(&facts, "notes", &report->notes);
	text_puts(out, "}\n");
}
