#include "record/drain_cycle.h"

#include <sys/param.h>

#include "record/common/drain_workers.h"

/* The shortest time between two drains that only name the threads that workers have met. */
#define NAMING_PERIOD (10 * NS_PER_MS)

/* Listing the rings for a drain takes less than this, unless the recorder is held up. */
#define LISTING_TIME_MAX (NS_PER_MS / 2)
enum { LISTING_TRIES = 3 };

struct ring_list drain_cycle_collect_rings(const struct drain_cycle *cycle)
{
	struct ring_list rings = { 0 };
	call_sources(cycle->recording, collect_rings, &rings);
	return rings;
}

void drain_cycle_warn_of_failures(struct drain_cycle *cycle)
{
	struct recording *recording = cycle->recording;
	if (recording->state.symbolizer.spaces.lacks_descriptors &&
	    !cycle->has_warned_of_descriptors) {
		cycle->has_warned_of_descriptors = true;
		recording->warn(error_new("too many programs and libraries are open, so some "
					  "stacks are incomplete; raise 'ulimit -n'"));
	}
	const struct error *failure =
		cycle->has_warned_of_output ? NULL : output_failure(recording->output);
	if (!failure)
		return;
	cycle->has_warned_of_output = true;
	recording->warn(error_new("in '%s': %s; events are counted as lost while that lasts",
				  output_path(recording->output), failure->message));
}

void drain_cycle_find_rings(struct drain_cycle *cycle)
{
	call_sources(cycle->recording, find_rings);
}

/*
 * If the recorder is held up between listing two rings, the first ring's newer events are left for
 * the next drain, and a size limit could then delete even newer ones to make room for them. So in
 * that case the rings are listed again.
 */
static void list_rings(struct drain_cycle *cycle, struct drain *drain)
{
	for (int tries = 0; tries < LISTING_TRIES; tries++) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);
		drain->ring_count = drain->bytes = 0;
		call_sources_in_reverse(cycle->recording, list_rings, drain);
		if (!output_deletes_chunks(cycle->recording->output) ||
		    clock_ns(CLOCK_MONOTONIC) - start < LISTING_TIME_MAX)
			return;
	}
}

static void finish_sweep(struct drain_cycle *cycle)
{
	struct recording *recording = cycle->recording;
	if (!state_store_should_sweep(&recording->state))
		return;
	// The drain stops short at a record that the kernel has not finished.
	uint64_t seen_until = cycle->watermark;
	scoped(ring_list_destroy) struct ring_list rings = drain_cycle_collect_rings(cycle);
	for (size_t i = 0; i < rings.count && recording->is_snapshot; i++) {
		uint64_t until = rings.items[i]->ops->keep_state(rings.items[i]);
		seen_until = MIN(seen_until, until);
	}
	state_store_sweep(&recording->state, seen_until);
}

static void read_wakes(struct drain_cycle *cycle)
{
	address_spaces_read_sideband(&cycle->recording->state.symbolizer.spaces);
	call_sources(cycle->recording, read_wakes);
}

static bool can_lend(const struct drain_cycle *cycle, const struct ring_list *rings)
{
	const struct recording *recording = cycle->recording;
	uint64_t size = 0;
	for (size_t i = 0; i < rings->count; i++)
		size += rings->items[i]->size;
	// Workers take the rings in any order, which a size limit allows only for small rings.
	return recording->workers && !recording->names_code && !recording->is_stopped &&
	       size <= drain_disorder_max(recording);
}

/* What prepare_drain() has decided for the later steps of one drain. */
struct drain_plan {
	bool is_thorough;
	bool sweeps;
	uint64_t start; /* the drain covers every ring that existed at this time */
};

/* Does the slow work that precedes a drain. With `scans`, that includes looking for new rings. */
static struct drain_plan prepare_drain(struct drain_cycle *cycle, bool scans, bool is_thorough)
{
	struct recording *recording = cycle->recording;
	bool sweeps = is_thorough && recording->timebase.now >= recording->state.sweep.due;
	read_wakes(cycle);
	if (sweeps)
		state_store_find_ended(&recording->state);
	timebase_advance(&recording->timebase);
	struct drain_plan plan = { is_thorough, sweeps, recording->timebase.now };
	if (scans)
		drain_cycle_find_rings(cycle);
	return plan;
}

/* With `may_lend`, the workers get the rings afterwards, if they can drain them. */
static void drain_rings(struct drain_cycle *cycle, const struct drain_plan *plan, bool may_lend)
{
	struct recording *recording = cycle->recording;
	scoped(ring_list_destroy) struct ring_list rings = { 0 };
	if (may_lend && recording->workers)
		rings = drain_cycle_collect_rings(cycle);
	drain_workers_recall(recording->workers);
	bool lends = may_lend && can_lend(cycle, &rings);
	timebase_advance(&recording->timebase);
	scoped(drain_destroy) struct drain drain = { recording, plan->is_thorough, lends,
						     .watermark = plan->start };
	list_rings(cycle, &drain);
	drain_merge(&drain);
	call_sources(cycle->recording, drain, &drain);
	if (lends)
		drain_workers_lend(recording->workers, &rings);

	cycle->watermark = drain.watermark;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	cycle->next_repeat = drain.repeat_within ? now + drain.repeat_within : UINT64_MAX;
	cycle->next_naming = now + NAMING_PERIOD;
}

/* Does the slow work that follows a drain. */
static void conclude_drain(struct drain_cycle *cycle, const struct drain_plan *plan)
{
	struct recording *recording = cycle->recording;
	if (plan->is_thorough) {
		call_sources(cycle->recording, count_losses);
		recording->counted_at = plan->start;
	}
	// A reader in memory shows each event at once, and so needs its names at once.
	if (recording->rules->mode == RECORDER_NOTIFIES &&
	    recording->state.symbolizer.deferred_count)
		state_store_complete_part(&recording->state);
	if (plan->sweeps)
		finish_sweep(cycle);
	drain_cycle_warn_of_failures(cycle);
}

void drain_cycle_drain_all(struct drain_cycle *cycle)
{
	struct drain_plan plan = prepare_drain(cycle, true, true);
	drain_rings(cycle, &plan, false);
	conclude_drain(cycle, &plan);
}

uint64_t drain_cycle_step(struct drain_cycle *cycle, uint64_t now, bool scans, bool is_thorough)
{
	struct drain_plan plan = prepare_drain(cycle, scans, is_thorough);
	enum worker_need need = drain_workers_check(cycle->recording->workers);
	bool is_due = is_thorough || need == WORKERS_NEED_DRAIN || now >= cycle->next_repeat ||
		      (need == WORKERS_NEED_NAMES && now >= cycle->next_naming);
	if (!is_due) {
		output_flush_sidecars(cycle->recording->output);
		drain_cycle_warn_of_failures(cycle);
		return MIN(cycle->next_repeat,
			   need == WORKERS_NEED_NAMES ? cycle->next_naming : UINT64_MAX);
	}
	drain_rings(cycle, &plan, true);
	conclude_drain(cycle, &plan);
	return cycle->next_repeat;
}

void drain_cycle_merge_last(struct drain_cycle *cycle)
{
	scoped(drain_destroy) struct drain drain = { cycle->recording, .is_thorough = true };
	read_wakes(cycle);
	list_rings(cycle, &drain);
	drain_merge(&drain);
}
