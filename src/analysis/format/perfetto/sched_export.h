/*
 * Exports the scheduler's events, from which Perfetto draws its CPUs and thread states. Perfetto
 * assumes that a state lasts until the next switch. So where switches are missing, or a recording
 * pauses or ends, this module adds switches that leave the unknown time blank.
 */
#pragma once

#include "analysis/format/perfetto/tracks.h"

struct sched_export {
	struct tracks *tracks;
	/*
	 * The trace state of the second pass over the trace, which writes the export. Its latest
	 * event is the one being exported.
	 */
	const struct trace_state *state;
	const struct query_options *options;
	struct map cpus; /* what each CPU was last shown to run, by its number in the export */
	/* The tasks for which a scheduler state has been exported, by their ids in the export. */
	struct map tasks;
	/*
	 * For each recording, the pause or the time between pauses that the export has reached. A
	 * recording that has ended counts as paused for ever.
	 */
	struct pause_period *periods;
	int64_t next_change; /* the earliest wall time at which any of `periods` ends */
	/*
	 * Traces from different boots get separate CPUs in the export: a CPU's number there is its
	 * own plus the boot's index times this.
	 */
	int64_t cpus_per_boot;
	struct text annotations; /* scratch space */
};

/* Borrows all its arguments. Call it once `tracks->first_pass` has read the whole trace. */
void sched_export_init(struct sched_export *sched, struct tracks *tracks,
		       const struct trace_state *state, const struct query_options *options);
void sched_export_destroy(struct sched_export *sched);

/*
 * Ends the exported states of the CPUs and tasks of each recording that has paused or ended before
 * `wall_time`. Call it before exporting any event that is later than `next_change`.
 */
void sched_export_advance(struct sched_export *sched, int64_t wall_time);
/*
 * Returns the export's number for the CPU of `event`, which the trace state has just taken. Returns
 * -1 if the event has no CPU, or the number would be too large.
 */
int64_t sched_export_cpu(const struct sched_export *sched, const struct event *event);
/* Exports the context switch or the wake-up that the trace state has just taken. */
void sched_export_put(struct sched_export *sched, const struct event *event);
/*
 * Returns whether the context switch or the wake-up that the trace state has just taken runs or
 * wakes a thread of a process that -p names.
 */
bool sched_export_concerns_wanted_process(const struct sched_export *sched,
					  const struct event *event);
