#pragma once

#include "analysis/format/perfetto/tracks.h"

struct sched_export {
	struct tracks *tracks;
	const struct trace_state *state;
	const struct query_options *options;
	struct map cpus;
	struct map tasks;
	struct pause_period *periods;
	int64_t next_change;
	int64_t cpus_per_boot;
	struct text annotations;
};

void sched_export_init(struct sched_export *sched, struct tracks *tracks,
		       const struct trace_state *state, const struct query_options *options);
void sched_export_destroy(struct sched_export *sched);

void sched_export_advance(struct sched_export *sched, int64_t wall_time);
int64_t sched_export_cpu(const struct sched_export *sched, const struct event *event);
void sched_export_put(struct sched_export *sched, const struct event *event);
bool sched_export_concerns_wanted_process(const struct sched_export *sched,
					  const struct event *event);
