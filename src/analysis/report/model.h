/*
 * What `weft report` finds. One reading gives the figures, in memory that does not grow with the
 * number of events. A second goes straight to the slowest instances, to explain them. All text here
 * is safe for a terminal, but for the names of events and pairs.
 */
#pragma once

#include "analysis/format/print.h"
#include "analysis/profile/heap.h"
#include "analysis/profile/profile_tree.h"
#include "analysis/report/latency_histogram.h"
#include "analysis/state/trace_state.h"
#include "event/loss.h"

struct report_options {
	struct chosen_pairs chosen;
	uint64_t top;	  /* rows in a table */
	uint64_t slowest; /* instances */
	bool keeps_mangling;
	bool finds_outstanding;
	bool draws; /* so it needs timelines */
};

#define OR_AN_INTERRUPT " or an interrupt on its CPU"

/* Time that a thread spent for one reason. */
struct time_cause {
	enum task_state state;
	char *syscall;		 /* these two may be NULL */
	char *by;		 /* who woke it, or had the CPU that it was waiting for */
	enum wake_source source; /* of a wait that was blocked */
	uint64_t duration;
	uint64_t times;
};

/* A pair inside a slow one or, with no duration, an event. */
struct timeline_item {
	char *name;
	uint64_t offset;
	uint64_t duration;
	bool is_syscall;
};

enum { TIMELINE_STEPS = 500 };

struct explanation {
	bool has_states;
	bool is_incomplete; /* events are missing from its time */
	uint64_t spent[TASK_STATES];
	struct time_cause *causes; /* longest first */
	size_t cause_count;
	char *hot_function; /* or NULL */
	uint64_t hot_samples;
	uint64_t samples;
	uint64_t steps[TIMELINE_STEPS][TASK_STATES];
	struct timeline_item *timeline_items;
	size_t timeline_item_count;
};

struct slow_instance {
	struct pair_instance instance;
	bool has_entry;
	bool is_slowest_of_pair;	 /* of its pair */
	char *fields;			 /* or NULL */
	struct explanation *explanation; /* or NULL */
};

struct pair_stats {
	struct pair_type *type;
	uint64_t count;
	uint64_t total;
	uint64_t self_time;
	uint64_t errors;
	bool may_have_errors; /* besides those, since some results are not known */
	uint64_t unfinished;  /* these are in none of the other figures */
	struct pair_instance longest_unfinished;
	uint64_t maybe_unfinished; /* these have no end either, but may have ended unseen */
	struct pair_instance
		longest_silent; /* the one of them whose thread has been silent longest */
	uint64_t shortest;
	uint64_t longest;
	uint64_t threshold; /* to be among the slowest */
	struct slow_instance *slowest;
	size_t slow_count;
	struct latency_histogram latency_histogram;
};

struct thread_stats {
	const struct thread *thread;
	uint64_t events;
	bool has_states; /* without which the rest is not known */
	uint64_t spent[TASK_STATES];
	uint64_t switches;
	uint64_t unseen_returns;
};

struct event_stats {
	const char *name;
	uint64_t count;
};

struct loss_stats {
	const struct loss_cause *cause;
	uint64_t count;
};

struct hot_stack {
	const struct profile_node **frames; /* the process, and then from the outermost */
	size_t depth;
	uint64_t weight;
};

struct hot_stacks {
	struct hot_stack *items;
	size_t count;
	size_t left_out;
};

enum { RATE_STEPS = 256 };

/* The steps double in length whenever the trace outgrows them. */
struct rates {
	uint64_t step;
	uint64_t events[RATE_STEPS];
	uint64_t lost[RATE_STEPS];
};

struct report {
	const struct report_options *options;
	struct trace_state state;
	struct printer printer;

	/* With --begin, a second story finds the pairs that have been stuck since before it. */
	struct reader *earlier_reader; /* or NULL, and then there is no such story */
	struct trace_state earlier;
	bool is_search_given_up;

	uint64_t event_total;
	struct event_stats *events; /* most first, as are all these lists */
	size_t event_count;
	struct pair_stats **pairs;
	size_t pair_count;     /* of those that have ended at least once, which come first */
	size_t all_pair_count; /* with those that have only unfinished instances */
	struct thread_stats *threads;
	size_t thread_count;
	struct slow_instance **slowest; /* that are explained */
	size_t slow_count;
	struct rates rates;

	struct profile profile; /* of the samples if there are any, or else of all stacks */
	bool is_sampled;
	struct hot_stacks stacks;
	struct heap heap; /* these two if they were asked for */
	struct hot_stacks outstanding;

	uint64_t lost;
	struct loss_stats *losses;
	size_t loss_count;
	int64_t first_loss;
	int64_t last_loss;
	uint64_t pauses;
	uint64_t paused; /* for so long */
	bool has_window;
	struct strings notes; /* on what is incomplete */
};

void report_destroy(struct report *report);

static inline uint64_t report_duration(const struct report *report)
{
	return (uint64_t)report->state.last - report->state.first;
}

static inline uint64_t pair_percentile(const struct pair_stats *pair, unsigned per_mille)
{
	return latency_histogram_percentile(&pair->latency_histogram, pair->count, per_mille);
}

/* Whether an exception or a longjmp may have left a call that seems to be unfinished. */
static inline bool instance_may_have_unwound(const struct pair_instance *instance)
{
	return instance->is_unfinished &&
	       (instance->type->kind == PAIR_FUNCTION || instance->type->kind == PAIR_INSTRUMENTED);
}

/* Its parts. */
struct pair_stats *report_add_pair(struct report *report, struct pair_type *type);

struct formatted report_time_format(struct report *report, int64_t wall_time);
