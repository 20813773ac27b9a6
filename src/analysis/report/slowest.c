#include "analysis/report/slowest.h"

#include <stdlib.h>

void report_keep_slow(struct report *report, struct pair_stats *pair,
		      const struct pair_instance *instance, const struct event *exit)
{
	if (pair->slow_count < report->options->slowest)
		*array_push(pair->slowest, pair->slow_count) = (struct slow_instance){ 0 };
	size_t at = pair->slow_count - 1;
	free(pair->slowest[at].fields);
	for (; at && pair->slowest[at - 1].instance.duration < instance->duration; at--)
		pair->slowest[at] = pair->slowest[at - 1];
	struct slow_instance *slow = &pair->slowest[at];
	*slow = (struct slow_instance){ *instance, .has_entry = instance->open_pair };
	slow->instance.open_pair = NULL;
	if (!slow->has_entry) {
		struct text fields = { 0 };
		print_fields(&report->printer, &fields, exit);
		slow->fields = text_take(&fields);
	}
	if (pair->slow_count == report->options->slowest)
		pair->threshold = pair->slowest[pair->slow_count - 1].instance.duration + 1;
}

/*
 * Returns whether the report lists an unfinished instance on the thread of the system call `call`.
 * That instance already has the call among its causes.
 */
static bool is_explained(const struct report *report, const struct pair_instance *call)
{
	for (size_t i = 0; i < report->slow_count; i++) {
		const struct pair_instance *listed = &report->slowest[i]->instance;
		if (listed->is_unfinished && threads_are_same(listed->thread, call->thread))
			return true;
	}
	return false;
}

/*
 * Lists the longest unfinished system call after a program's own pairs, if it has lasted longer
 * than all of them. Only one is listed, and last, because every idle thread is in a system call
 * that has not returned, and a trace cannot tell an idle thread from a stuck one.
 */
static void add_stuck_syscall(struct report *report)
{
	struct slow_instance *longest = NULL;
	for (size_t i = 0; i < report->all_pair_count; i++) {
		const struct pair_stats *pair = report->pairs[i];
		for (size_t k = 0; pair->type->kind == PAIR_SYSCALL && k < pair->slow_count; k++) {
			const struct pair_instance *call = &pair->slowest[k].instance;
			if (call->is_unfinished && !is_explained(report, call) &&
			    (!longest || call->duration > longest->instance.duration))
				longest = &pair->slowest[k];
		}
	}
	if (!longest || longest->instance.duration <= report->slowest[0]->instance.duration)
		return;
	struct slow_instance **last = &report->slowest[report->slow_count - 1];
	if (report->slow_count < report->options->slowest)
		report->slowest[report->slow_count++] = longest;
	else if (report->slow_count > 1 && !(*last)->instance.is_unfinished)
		*last = longest;
}

static int by_duration(const void *left, const void *right)
{
	uint64_t a = (*(struct slow_instance *const *)left)->instance.duration;
	uint64_t b = (*(struct slow_instance *const *)right)->instance.duration;
	return (a < b) - (a > b);
}

void report_choose_slowest(struct report *report)
{
	enum { FAR_SHORTER = 1000 };
	scoped_free struct slow_instance **all = NULL;
	size_t count = 0, most = report->options->slowest;
	bool has_own_pairs = false;
	for (size_t i = 0; report->pairs && i < report->all_pair_count; i++)
		has_own_pairs |= report->pairs[i]->type->kind != PAIR_SYSCALL &&
				 report->pairs[i]->slow_count;
	for (size_t i = 0; report->pairs && i < report->all_pair_count; i++) {
		struct pair_stats *pair = report->pairs[i];
		if (pair->type->kind == PAIR_SYSCALL && has_own_pairs)
			continue;
		for (size_t rank = 0; rank < pair->slow_count; rank++) {
			pair->slowest[rank].is_slowest_of_pair = !rank;
			*array_push(all, count) = &pair->slowest[rank];
		}
	}
	if (!all)
		return;
	qsort(all, count, sizeof(void *), by_duration);
	report->slowest = xcalloc(most, sizeof(void *));
	for (int round = 0; round < 2; round++)
		for (size_t i = 0; i < count && report->slow_count < most; i++)
			if ((all[i]->is_slowest_of_pair &&
			     all[i]->instance.duration >=
				     all[0]->instance.duration / FAR_SHORTER) == !round)
				report->slowest[report->slow_count++] = all[i];
	qsort(report->slowest, report->slow_count, sizeof(void *), by_duration);
	if (has_own_pairs)
		add_stuck_syscall(report);
}
