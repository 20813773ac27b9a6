#include "analysis/report/thread_rows.h"

#include <stdlib.h>

static int compare(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

/* Orders rows so that those of one thread are together, with the latest recording's first. */
static int by_identity(const void *left, const void *right)
{
	const struct thread *a = ((const struct thread_stats *)left)->thread;
	const struct thread *b = ((const struct thread_stats *)right)->thread;
	int order = compare((int64_t)a->recording->info->boot, (int64_t)b->recording->info->boot);
	order = order ? order : compare(a->pid_ns, b->pid_ns);
	order = order ? order : compare(a->tid, b->tid);
	order = order ? order : compare(a->pid, b->pid);
	return order ? order : compare(b->recording->end, a->recording->end);
}

static int by_activity(const void *left, const void *right)
{
	const struct thread_stats *a = left, *b = right;
	int order = compare((int64_t)b->spent[TASK_RUNNING], (int64_t)a->spent[TASK_RUNNING]);
	order = order ? order : compare((int64_t)b->events, (int64_t)a->events);
	order = order ? order : compare(a->thread->tid, b->thread->tid);
	return order ? order : by_identity(a, b);
}

static void add_row(struct report *report, const struct thread *thread)
{
	struct thread_stats *row = array_push(report->threads, report->thread_count);
	*row = (struct thread_stats){ thread, thread->events,
				      .has_states = thread_has_states(thread) };
	if (!row->has_states)
		return;
	memcpy(row->spent, thread->task->spent, sizeof(row->spent));
	row->switches = thread->task->switches;
	row->missed_switch_ins = thread->task->missed_switch_ins;
}

/* Adds two rows of one thread. Time that both recordings cover is already in only one of them. */
static void add_up(struct thread_stats *sum, const struct thread_stats *row)
{
	sum->events += row->events;
	sum->has_states |= row->has_states;
	for (int state = 0; state < TASK_STATES; state++)
		sum->spent[state] += row->spent[state];
	sum->switches += row->switches;
	sum->missed_switch_ins += row->missed_switch_ins;
}

void report_list_threads(struct report *report, const struct query_options *options)
{
	for (size_t i = 0; i < report->state.recording_count; i++)
		map_for_each (const struct thread, thread, &report->state.recordings[i].threads) {
			struct event event = thread_as_event(thread);
			if (thread->tid > 0 &&
			    (thread_has_states(thread) || (thread->is_traced && thread->events)) &&
			    (!options->pids.count || query_has_process(options, &event)))
				add_row(report, thread);
		}
	if (!report->threads)
		return;
	struct thread_stats *rows = report->threads, *last = rows;
	qsort(rows, report->thread_count, sizeof(*rows), by_identity);
	for (const struct thread_stats *row = rows + 1; row < rows + report->thread_count; row++) {
		if (threads_are_same(last->thread, row->thread))
			add_up(last, row);
		else
			*++last = *row;
	}
	report->thread_count = last + 1 - rows;
	qsort(rows, report->thread_count, sizeof(*rows), by_activity);
}
