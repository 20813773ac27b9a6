#include "analysis/report/model.h"

#include <stdio.h>
#include <stdlib.h>

struct pair_stats *report_add_pair(struct report *report, struct pair_type *type)
{
	struct pair_stats *pair = xcalloc(1, sizeof(*pair));
	pair->type = type;
	return type->user_data = *array_push(report->pairs, report->all_pair_count) = pair;
}

struct formatted report_time_format(struct report *report, int64_t wall_time)
{
	scoped_text struct text text = { 0 };
	printer_put_time(&report->printer, &text, wall_time);
	struct formatted out;
	snprintf(out.text, sizeof(out.text), "%s", text_string(&text));
	return out;
}

static void explanation_destroy(struct explanation *explanation)
{
	if (!explanation)
		return;
	for (size_t i = 0; i < explanation->cause_count; i++) {
		free(explanation->causes[i].syscall);
		free(explanation->causes[i].by);
	}
	for (size_t i = 0; i < explanation->timeline_item_count; i++)
		free(explanation->timeline_items[i].name);
	free(explanation->causes);
	free(explanation->timeline_items);
	free(explanation->hot_function);
	free(explanation);
}

static void hot_stacks_destroy(struct hot_stacks *hot)
{
	for (size_t i = 0; i < hot->count; i++)
		free(hot->items[i].frames);
	free(hot->items);
}

void report_destroy(struct report *report)
{
	for (size_t i = 0; i < report->all_pair_count; i++) {
		struct pair_stats *pair = report->pairs[i];
		for (size_t k = 0; k < pair->slow_count; k++) {
			free(pair->slowest[k].fields);
			explanation_destroy(pair->slowest[k].explanation);
		}
		latency_histogram_destroy(&pair->latency_histogram);
		free(pair->slowest);
		free(pair);
	}
	hot_stacks_destroy(&report->stacks);
	hot_stacks_destroy(&report->outstanding);
	heap_destroy(&report->heap);
	free(report->pairs);
	free(report->events);
	free(report->threads);
	free(report->slowest);
	free(report->losses);
	strings_destroy(&report->notes);
	profile_destroy(&report->profile);
	printer_destroy(&report->printer);
	trace_state_destroy(&report->state);
	if (report->earlier_reader) {
		trace_state_destroy(&report->earlier);
		reader_destroy(report->earlier_reader);
	}
}
