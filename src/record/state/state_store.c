#include "record/state/state_store.h"

enum {
	/* A pause is this multiple of the CPU time that the work took, to bound its share. */
	SWEEP_PAUSE_FACTOR = 10,
	SCAN_PAUSE_FACTOR = 1000,
	/* This many newly ended entries justify a scan of the rings before its pause is over. */
	ENDED_WORTH_A_SCAN = 512,
};

static void add_code_name(struct code_name_receiver *receiver, const struct code_name *name)
{
	output_add_code_name(((struct state_store *)receiver)->output, name);
}

static void flush_code_names(struct code_name_receiver *receiver)
{
	output_flush_sidecars(((struct state_store *)receiver)->output);
}

void state_store_init(struct state_store *store, struct output *output, int64_t clock_offset,
		      bool is_snapshot)
{
	*store = (struct state_store){
		.receiver = { add_code_name, flush_code_names },
		.output = output,
		.is_snapshot = is_snapshot,
		.symbolizer = { &store->receiver, .spaces.clock_offset = clock_offset },
		.kernel_threads = { output, .spaces = &store->symbolizer.spaces },
	};
}

void state_store_destroy(struct state_store *store)
{
	symbolizer_destroy(&store->symbolizer);
	free(store->app_threads);
	kernel_threads_clear(&store->kernel_threads);
	text_destroy(&store->dump.records);
}

struct app_threads *state_store_add_threads(struct state_store *store, uid_t uid,
					    name_log_reader *read_log, void *buffer)
{
	struct app_threads *threads = xcalloc(1, sizeof(*threads));
	*threads = (struct app_threads){ store->output, store->symbolizer.spaces.clock_offset,
					 uid,		&store->symbolizer.spaces.pid_index,
					 read_log,	.buffer = buffer };
	return *array_push(store->app_threads, store->app_threads_count) = threads;
}

void state_store_remove_threads(struct state_store *store, struct app_threads *threads)
{
	for (size_t i = store->app_threads_count; i-- > 0;)
		if (store->app_threads[i] == threads)
			store->app_threads[i] = store->app_threads[--store->app_threads_count];
	app_threads_destroy(threads);
	free(threads);
}

void state_store_begin_part(struct state_store *store)
{
	store->part++;
	symbolizer_begin_part(&store->symbolizer);
	for (size_t i = 0; i < store->app_threads_count; i++)
		app_threads_begin_part(store->app_threads[i]);
	kernel_threads_clear(&store->kernel_threads);
}

void state_store_complete_part(struct state_store *store)
{
	for (size_t i = 0; i < store->app_threads_count; i++)
		app_threads_complete(store->app_threads[i]);
	symbolizer_complete(&store->symbolizer);
}

void state_store_record_ends(struct state_store *store)
{
	for (size_t i = 0; i < store->app_threads_count; i++)
		app_threads_find_ended(store->app_threads[i], true);
}

static uint64_t read_clock(const struct state_store *store)
{
	return clock_ns(CLOCK_MONOTONIC) - store->symbolizer.spaces.clock_offset;
}

static uint64_t cpu_time(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void state_store_find_ended(struct state_store *store)
{
	struct state_sweep *sweep = &store->sweep;
	uint64_t start = cpu_time();
	if (store->is_snapshot)
		address_spaces_hold_files(&store->symbolizer.spaces);
	sweep->ended = address_spaces_find_ended(&store->symbolizer.spaces);
	for (size_t i = 0; i < store->app_threads_count; i++)
		sweep->ended += app_threads_find_ended(store->app_threads[i], false);
	sweep->horizon = read_clock(store);
	sweep->find_cost = cpu_time() - start;
}

bool state_store_should_sweep(struct state_store *store)
{
	struct state_sweep *sweep = &store->sweep;
	uint64_t now = read_clock(store);
	sweep->cpu_start = cpu_time();
	sweep->due = now + SWEEP_PAUSE_FACTOR * sweep->find_cost;
	return !store->is_snapshot ||
	       sweep->ended >= sweep->kept + MAX(sweep->kept / 4, ENDED_WORTH_A_SCAN) ||
	       (sweep->ended && now >= sweep->scan_due);
}

void state_store_keep(struct state_store *store, struct app_threads *threads,
		      const struct ring_writers *writers)
{
	map_for_each (struct ring_writer, entry, &writers->by_writer) {
		if (threads)
			app_threads_keep(threads, entry->writer, entry->first, entry->last);
		address_spaces_keep(&store->symbolizer.spaces, entry->writer,
				    threads ? threads->uid : REPORTED_BY_KERNEL, entry->machine_pid,
				    entry->first, entry->last);
	}
}

void state_store_sweep(struct state_store *store, uint64_t seen_until)
{
	struct state_sweep *sweep = &store->sweep;
	uint64_t horizon = MIN(sweep->horizon, seen_until);
	sweep->kept = symbolizer_sweep(&store->symbolizer, horizon);
	for (size_t i = 0; i < store->app_threads_count; i++)
		sweep->kept += app_threads_sweep(store->app_threads[i], horizon);
	kernel_threads_sweep(&store->kernel_threads, horizon);
	uint64_t cost = cpu_time() - sweep->cpu_start;
	sweep->due += SWEEP_PAUSE_FACTOR * cost;
	sweep->scan_due = sweep->horizon + SCAN_PAUSE_FACTOR * cost;
}
