#include "record/state_sweep.h"

#include <sys/param.h>

#include "record/common/ring_writers.h"
#include "record/kernel/rings.h"
#include "record/recorder_state.h"

enum {
	/* These are multiples of the CPU time that the work took, and so bound its share. */
	SWEEP_PAUSE_FACTOR = 10,
	SCAN_PAUSE_FACTOR = 1000,
	/* So many newly ended entries are worth a scan of the rings before that pause is over. */
	ENDED_WORTH_A_SCAN = 512,
};

static uint64_t advance(struct session *session)
{
	timebase_advance(&session->recording.timebase);
	return session->recording.timebase.now;
}

static uint64_t cpu_time(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void find_ended_threads(struct inlet *inlet, void *sweep)
{
	((struct state_sweep *)sweep)->ended += inlet_find_ended(inlet, false);
}

void state_sweep_begin(struct session *session)
{
	struct state_sweep *sweep = &session->sweep;
	struct atlas *atlas = &session->recording.namer.atlas;
	uint64_t start = cpu_time();
	if (session->recording.is_kept)
		atlas_hold_files(atlas);
	sweep->ended = atlas_find_ended(atlas);
	session_visit_inlets(session, find_ended_threads, sweep);
	sweep->horizon = advance(session);
	sweep->cost = cpu_time() - start;
}

static void keep_kernel_users(struct session *session)
{
	const struct kernel_inlet *kernel = session->kernel;
	const struct kernel_memory *memory = &kernel->tracer.memory;
	for (uint32_t i = 0; kernel->rings && i < memory->ring_count; i++) {
		scoped(ring_users_destroy) struct ring_users users = { 0 };
		uint64_t seen_until = ring_users_scan_kernel(&users, memory, &kernel->rings[i],
							     &kernel->tracer.hooks);
		session->sweep.horizon = MIN(session->sweep.horizon, seen_until);
		map_for_each (struct ring_user, user, &users.by_writer)
			atlas_keep(&session->recording.namer.atlas, user, TOLD_BY_KERNEL);
	}
}

static void sweep_threads(struct inlet *inlet, void *argument)
{
	struct state_sweep *sweep = argument;
	sweep->kept += inlet_sweep_threads(inlet, sweep->horizon);
}

static bool is_worth_a_scan(const struct state_sweep *sweep, uint64_t now)
{
	return sweep->ended >= sweep->kept + MAX(sweep->kept / 4, ENDED_WORTH_A_SCAN) ||
	       (sweep->ended && now >= sweep->scan_due);
}

void state_sweep_finish(struct session *session)
{
	struct state_sweep *sweep = &session->sweep;
	struct recording *recording = &session->recording;
	uint64_t now = advance(session), start = cpu_time();
	sweep->due = now + SWEEP_PAUSE_FACTOR * sweep->cost;
	if (recording->is_kept && !is_worth_a_scan(sweep, now))
		return;
	if (recording->is_kept)
		session_visit_inlets(session, inlet_keep_state, NULL);
	if (recording->is_kept && session->kernel && recording->namer.atlas.spaces.count)
		keep_kernel_users(session);
	// The drain stops short at a record that the kernel has not finished.
	sweep->horizon = MIN(sweep->horizon, session->settled);
	sweep->kept = namer_sweep(&recording->namer, sweep->horizon);
	session_visit_inlets(session, sweep_threads, sweep);
	uint64_t cost = cpu_time() - start;
	sweep->due += SWEEP_PAUSE_FACTOR * cost;
	sweep->scan_due = now + SCAN_PAUSE_FACTOR * cost;
}
