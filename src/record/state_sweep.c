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

static uint64_t advance(struct recorder *recorder)
{
	timebase_advance(&recorder->recording.timebase);
	return recorder->recording.timebase.now;
}

static uint64_t cpu_time(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void find_ended_threads(struct buffer_reader *reader, void *sweep)
{
	((struct state_sweep *)sweep)->ended += buffer_reader_find_ended(reader, false);
}

void state_sweep_begin(struct recorder *recorder)
{
	struct state_sweep *sweep = &recorder->sweep;
	struct address_spaces *spaces = &recorder->recording.symbolizer.spaces;
	uint64_t start = cpu_time();
	if (recorder->recording.is_snapshot)
		address_spaces_hold_files(spaces);
	sweep->ended = address_spaces_find_ended(spaces);
	recorder_visit_buffer_readers(recorder, find_ended_threads, sweep);
	sweep->horizon = advance(recorder);
	sweep->cost = cpu_time() - start;
}

static void keep_kernel_users(struct recorder *recorder)
{
	const struct kernel_reader *kernel = recorder->kernel;
	const struct kernel_memory *memory = &kernel->tracer.memory;
	for (uint32_t i = 0; kernel->rings && i < memory->ring_count; i++) {
		scoped(ring_writers_destroy) struct ring_writers users = { 0 };
		uint64_t seen_until = ring_writers_scan_kernel(&users, memory, &kernel->rings[i],
							       &kernel->tracer.hooks);
		recorder->sweep.horizon = MIN(recorder->sweep.horizon, seen_until);
		map_for_each (struct ring_writer, user, &users.by_writer)
			address_spaces_keep(&recorder->recording.symbolizer.spaces, user,
					    REPORTED_BY_KERNEL);
	}
}

static void sweep_threads(struct buffer_reader *reader, void *argument)
{
	struct state_sweep *sweep = argument;
	sweep->kept += buffer_reader_sweep_threads(reader, sweep->horizon);
}

static bool is_worth_a_scan(const struct state_sweep *sweep, uint64_t now)
{
	return sweep->ended >= sweep->kept + MAX(sweep->kept / 4, ENDED_WORTH_A_SCAN) ||
	       (sweep->ended && now >= sweep->scan_due);
}

void state_sweep_finish(struct recorder *recorder)
{
	struct state_sweep *sweep = &recorder->sweep;
	struct recording *recording = &recorder->recording;
	uint64_t now = advance(recorder), start = cpu_time();
	sweep->due = now + SWEEP_PAUSE_FACTOR * sweep->cost;
	if (recording->is_snapshot && !is_worth_a_scan(sweep, now))
		return;
	if (recording->is_snapshot)
		recorder_visit_buffer_readers(recorder, buffer_reader_keep_state, NULL);
	if (recording->is_snapshot && recorder->kernel && recording->symbolizer.spaces.by_pid.count)
		keep_kernel_users(recorder);
	// The drain stops short at a record that the kernel has not finished.
	sweep->horizon = MIN(sweep->horizon, recorder->settled);
	sweep->kept = symbolizer_sweep(&recording->symbolizer, sweep->horizon);
	recorder_visit_buffer_readers(recorder, sweep_threads, sweep);
	uint64_t cost = cpu_time() - start;
	sweep->due += SWEEP_PAUSE_FACTOR * cost;
	sweep->scan_due = now + SCAN_PAUSE_FACTOR * cost;
}
