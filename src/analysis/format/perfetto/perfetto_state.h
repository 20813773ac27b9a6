/* What export.c and scheduler.c share. */
#pragma once

#include "analysis/format/perfetto/export.h"
#include "analysis/format/perfetto/packets.h"
#include "analysis/state/trace_state.h"

/* Where a thread is in the export. */
struct thread_track {
	int64_t pid;
	int64_t tid;
	uint64_t track;
	uint64_t process_track;
};

/* What the export has shown of the scheduler. */
struct schedule {
	struct map cpus;	      /* by the CPU's number in the export */
	struct map tasks;	      /* by their ids in the export */
	struct pause_period *periods; /* by recording; one that has ended is paused for good */
	int64_t next_change;	      /* of any of those */
	int64_t cpus_per_boot;
};

struct perfetto {
	struct reader *first_pass_reader;
	struct trace_state first_pass; /* of the whole trace */
	struct trace_state state;
	struct packets packets;
	struct stack_reader stacks;
	const struct query_options *options;
	struct text annotations;
	size_t saved_entries_size; /* of the pairs that are open */
	struct map ids;		   /* Perfetto has no namespaces, so ids that clash get others */
	struct map taken;	   /* of those */
	struct map processes;	   /* their tracks */
	struct map thread_tracks;  /* by a thread's id in the export */
	struct map queue;
	struct schedule schedule;
	uint64_t last_track;
	bool has_loss_track;
	bool has_no_thread_track;
	bool has_unfinished;
};

static inline uint64_t perfetto_time(const struct perfetto *perfetto, int64_t wall_time)
{
	return (uint64_t)wall_time - perfetto->first_pass.clock_offset;
}

/* Returns the id that the export gives to a process or a thread of a recording. */
int64_t perfetto_id(struct perfetto *perfetto, const struct recording_state *recording,
		    uint32_t pid_ns, int64_t id);
/* Adds an instant to a thread's track, which says what interrupt woke it. */
void perfetto_put_interrupt(struct perfetto *perfetto, struct thread *woken, int64_t wall_time,
			    const char *words);

/* Call this once the census is complete. */
void schedule_begin(struct perfetto *perfetto);
void schedule_destroy(struct schedule *schedule);
/* Ends the states that the recordings which pause or end up to this time have shown. */
void schedule_advance(struct perfetto *perfetto, int64_t wall_time);
/* Returns the CPU's number in the export, or -1 if it has none. */
int64_t schedule_cpu(const struct perfetto *perfetto, const struct event *event);
/* For the switch or the wake-up that the story has just taken. */
void schedule_put(struct perfetto *perfetto, const struct event *event);
/* Whether that event is about a thread of the processes that -p names. */
bool schedule_concerns_wanted_process(const struct perfetto *perfetto, const struct event *event);
