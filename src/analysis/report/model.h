/*
 * The findings of `weft report`, which gather.h fills in and text.h, json.h and html.h print. All
 * text here is safe for a terminal, except for the names of events and pairs. Durations are in
 * nanoseconds, and times are wall times, in nanoseconds since 1970.
 */
#pragma once

#include "analysis/format/print.h"
#include "analysis/profile/heap.h"
#include "analysis/profile/profile_tree.h"
#include "analysis/report/latency_histogram.h"
#include "analysis/state/trace_state.h"
#include "event/loss.h"

struct report_options {
	struct custom_pairs custom_pairs;
	uint64_t top;	  /* the most rows in a table */
	uint64_t slowest; /* how many slow instances to explain */
	bool keeps_mangling;
	bool finds_outstanding; /* whether to list the memory that was never freed */
	/* Whether to gather the slow instances' timelines, which only HTML shows. */
	bool wants_timelines;
};

/*
 * This is added to a waker's name if the trace does not show whether the wake-up came from that
 * thread or from an interrupt.
 */
#define OR_AN_INTERRUPT " or an interrupt on its CPU"

/* The time that a slow instance's thread spent in one state for one reason. */
struct time_cause {
	enum task_state state;
	char *syscall; /* the system call that the thread was in, or NULL */
	/*
	 * For a blocked thread, what woke it. For a waiting thread, the task that had the CPU. May
	 * be NULL.
	 */
	char *by;
	enum wake_source source; /* the kind of waker, if the thread was blocked */
	uint64_t duration;	 /* the total time in this state for this reason */
	uint64_t times;		 /* how many separate intervals make up `duration` */
};

/* An instance that is nested inside a slow instance or, if `duration` is 0, an event inside it. */
struct timeline_item {
	char *name;
	uint64_t offset; /* the time from the slow instance's start to the item's */
	uint64_t duration;
	bool is_syscall;
};

enum { TIMELINE_STEPS = 500 };

/* Where the time of one slow instance went. */
struct explanation {
	/* The thread's scheduler states are known, so `spent` and `causes` are valid. */
	bool has_states;
	bool is_incomplete; /* events are missing from the instance's time */
	uint64_t spent[TASK_STATES];
	struct time_cause *causes; /* longest first */
	size_t cause_count;
	char *hot_function;   /* the innermost user function with the most samples, or NULL */
	uint64_t hot_samples; /* how many of `samples` were in `hot_function` */
	uint64_t samples; /* how many samples with a user stack the thread had in the instance */
	/*
	 * The instance is divided into TIMELINE_STEPS equal steps. This holds the thread's time in
	 * each state during each step.
	 */
	uint64_t steps[TIMELINE_STEPS][TASK_STATES];
	struct timeline_item *timeline_items; /* in order of their starts, outer ones first */
	size_t timeline_item_count;
};

/* One of the slowest instances of a pair. */
struct slow_instance {
	struct pair_instance instance; /* a copy, whose `open_pair` is NULL */
	bool has_entry;		       /* whether the trace has the instance's start */
	bool is_slowest_of_pair;
	/* The start's fields as text, or the exit's if there is no start; may be NULL. */
	char *fields;
	struct explanation *explanation; /* NULL unless the report lists this instance */
};

/* The statistics of one pair. Unfinished instances are not in its count, times or histogram. */
struct pair_stats {
	struct pair_type *type;
	uint64_t count;
	uint64_t total;
	/* `total`, less the time of the instances nested inside. */
	uint64_t self_time;
	uint64_t errors;
	bool may_have_errors; /* some results are not known, so `errors` may be too low */
	uint64_t unfinished;  /* how many instances were still in progress at the end */
	struct pair_instance longest_unfinished;
	uint64_t maybe_unfinished; /* how many instances have no end, but may have ended unseen */
	/*
	 * The `maybe_unfinished` instance whose thread has had no event for longest, and which is
	 * therefore the likeliest to be stuck.
	 */
	struct pair_instance longest_silent;
	uint64_t shortest;
	uint64_t longest;
	uint64_t threshold; /* the duration that an instance needs in order to enter `slowest` */
	/* The pair's slowest instances, longest first. Unfinished instances are included. */
	struct slow_instance *slowest;
	size_t slow_count;
	struct latency_histogram latency_histogram;
};

/* One row of the table of threads, summed over all recordings that have the thread. */
struct thread_stats {
	const struct thread *thread;
	uint64_t events;
	/* The thread's scheduler states are known, so the members below are valid. */
	bool has_states;
	uint64_t spent[TASK_STATES];
	uint64_t switches;
	/*
	 * The number of waits that `spent` leaves out, because the context switch that ended them
	 * is missing.
	 */
	uint64_t missed_switch_ins;
};

struct event_stats {
	const char *name;
	uint64_t count;
};

struct loss_stats {
	const struct loss_cause *cause;
	uint64_t count;
};

/* One of the heaviest stacks of a profile. */
struct hot_stack {
	/* The process's node, and then the frames' nodes from the outermost inwards. */
	const struct profile_node **frames;
	size_t depth; /* the number of nodes in `frames` */
	uint64_t weight;
};

struct hot_stacks {
	struct hot_stack *items; /* heaviest first */
	size_t count;
	size_t left_out; /* how many lighter stacks did not fit within --top */
};

enum { RATE_STEPS = 256 };

/*
 * The numbers of events and of lost events over time, in steps from the report's start. The steps
 * double in length whenever the trace outgrows them.
 */
struct rates {
	uint64_t step; /* the length of a step */
	uint64_t events[RATE_STEPS];
	uint64_t lost[RATE_STEPS];
};

struct report {
	const struct report_options *options;
	struct trace_state state;
	struct printer printer; /* formats times and fields; the caller may set its `colour` */

	/*
	 * With --begin, an extra pass from the start of the trace finds the pairs that have been
	 * stuck since before the window. This is that pass's reader, or NULL if there was no such
	 * pass.
	 */
	struct reader *earlier_reader;
	struct trace_state earlier; /* the state of the extra pass, if `earlier_reader` is set */
	bool is_search_given_up;    /* the extra pass stopped because there were too many events */

	uint64_t event_total;
	struct event_stats *events; /* most frequent first */
	size_t event_count;
	/* The pairs, in order of total time, with system calls after the other pairs. */
	struct pair_stats **pairs;
	/* The number of pairs with a complete instance. They come first in `pairs`. */
	size_t pair_count;
	/* The length of `pairs`, including the pairs that have only unfinished instances. */
	size_t all_pair_count;
	/* The threads, with the most running time first, and then the most events. */
	struct thread_stats *threads;
	size_t thread_count;
	struct slow_instance **slowest; /* the instances that the report lists and explains */
	size_t slow_count;
	struct rates rates;

	/* The stacks of samples if there are any, or else those of all events. */
	struct profile profile;
	bool is_sampled;	       /* whether `profile` is of samples */
	struct hot_stacks stacks;      /* the heaviest stacks of `profile` */
	struct heap heap;	       /* used only with --outstanding */
	struct hot_stacks outstanding; /* the stacks with the most memory that was never freed */

	uint64_t lost;		   /* the total number of lost events */
	struct loss_stats *losses; /* one for each cause of loss that occurred */
	size_t loss_count;
	int64_t first_loss;   /* when the first loss began */
	int64_t last_loss;    /* when the last loss ended */
	uint64_t pauses;      /* how often the recording was paused */
	uint64_t paused;      /* the total length of the pauses */
	bool has_window;      /* whether --begin or --end left out a part of the trace */
	struct strings notes; /* sentences that say which figures are incomplete, and why */
};

void report_destroy(struct report *report);

/* Returns the length of the time that the report covers. */
static inline uint64_t report_duration(const struct report *report)
{
	return (uint64_t)report->state.last - report->state.first;
}

/* Returns a percentile of the pair's durations. `per_mille` is 990 for the 99th percentile. */
static inline uint64_t pair_percentile(const struct pair_stats *pair, unsigned per_mille)
{
	return latency_histogram_percentile(&pair->latency_histogram, pair->count, per_mille);
}

/*
 * Returns whether `instance` is a function call that seems to be unfinished, but that an exception
 * or a longjmp may have left instead.
 */
static inline bool instance_may_have_unwound(const struct pair_instance *instance)
{
	return instance->is_unfinished &&
	       (instance->type->kind == PAIR_FUNCTION || instance->type->kind == PAIR_INSTRUMENTED);
}

/* Adds empty statistics for `type` to the report, and keeps them in `type->user_data` too. */
struct pair_stats *report_add_pair(struct report *report, struct pair_type *type);

/* Formats a wall time as the local time of day, such as "14:03:07.250000000". */
struct formatted report_time_format(struct report *report, int64_t wall_time);
