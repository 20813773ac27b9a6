#include "record/kernel/bpf_source.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernel/count_reader.h"
#include "kernel/cpu_handover.h"
#include "record/common/cpus.h"
#include "record/common/drain_workers.h"
#include "record/kernel/ring_reader.h"

#define RING_SIZE_DEFAULT_MAX (8 * MIB)
/* How often the calls in progress are searched for those of tasks that have ended. */
#define CALL_SWEEP_PERIOD (2 * NS_PER_S)

struct bpf_source {
	struct source base;
	struct tracer tracer;
	struct kernel_reader *reader;
	struct cpu_tour *tour; /* the latest tour that was started to cause switches, or NULL */
	uint64_t next_call_sweep;
	uint64_t without_ring, unbinned; /* the last readings of these global counters */
	bool has_warned_of_failed_probes;
	bool has_tracer; /* tracer_init() has been called */
	bool has_begun;
	bool is_stopped;
};

static struct bpf_source *bpf_of(const struct source *source)
{
	return (struct bpf_source *)source;
}

static bool is_wanted(const struct recorder_options *options)
{
	return options->kernel;
}

/* Returns whether events have addresses in processes' code, which need mappings to be named. */
static bool has_user_addresses(const struct hooks *hooks)
{
	return hooks->config.stacks & STACK_USER || hooks->has_samples ||
	       (hooks->has_user_probes && hooks->calls.fd >= 0);
}

static struct error *plan_tracer(const struct recording *recording,
				 const struct recorder_options *options, struct tracer_options *ret)
{
	const struct scope_options *scope = &options->scope;
	*ret = (struct tracer_options){
		.catalog = options->kernel,
		.rules = &options->rules,
		.contexts = &options->contexts,
		.scope = { .is_everyone = scope->kind == SCOPE_ALL || scope->kind == SCOPE_CGROUP,
			   .pids = &scope->pids },
		.overwrites = recording->config.overwrites,
		.starts_paused = options->starts_paused,
	};
	if (scope->kind == SCOPE_CGROUP) {
		ret->scope.cgroup_path = process_tracker_cgroup(recording->tracker)->path;
		ret->scope.cgroup_line = process_tracker_cgroup(recording->tracker)->line;
	}
	struct error *err = geometry_plan(&ret->geometry, &scope->cpus, options->buffer_size,
					  recording_ring_room(recording));
	// Unlike an application's rings, these are all zeroed before tracing can begin.
	if (!options->buffer_size)
		ret->geometry.ring_size = MIN(ret->geometry.ring_size, RING_SIZE_DEFAULT_MAX);
	return err ? err : recording_check_rings_fit(recording, &ret->geometry);
}

static struct error *create(struct recording *recording, const struct recorder_options *options,
			    UNUSED uid_t command_uid, struct source **ret)
{
	struct bpf_source *bpf = xcalloc(1, sizeof(*bpf));
	bpf->base = (struct source){ &bpf_source_ops, .recording = recording };
	*ret = &bpf->base;
	struct tracer_options tracer;
	struct error *err = plan_tracer(recording, options, &tracer);
	if (err)
		return err;
	recording->has_gaps |= options->kernel->misses_calls;
	recording->state.symbolizer.spaces.probed = &options->kernel->objects;
	bpf->has_tracer = true;
	if ((err = tracer_init(&bpf->tracer, &tracer, recording->warn)) ||
	    (err = kernel_reader_create(recording, &bpf->tracer, &bpf->reader)))
		return err;
	recording->follows_mappings = has_user_addresses(&bpf->tracer.hooks);
	recording->names_code |= recording->follows_mappings || bpf->tracer.hooks.config.stacks;
	err = drain_workers_watch(recording->workers, bpf->tracer.memory.ringbuf_fd);
	return err ? err : recording_watch(recording, bpf->tracer.memory.ringbuf_fd);
}

static void destroy(struct source *source)
{
	struct bpf_source *bpf = bpf_of(source);
	cpu_tour_finish(bpf->tour);
	kernel_reader_destroy(bpf->reader);
	if (bpf->has_tracer)
		tracer_destroy(&bpf->tracer);
	free(bpf);
}

static void follow_mappings(struct bpf_source *bpf, pid_t command)
{
	struct recording *recording = bpf->base.recording;
	const struct tracer *tracer = &bpf->tracer;
	struct map threads = { 0 }, members = { 0 };
	if (command)
		map_put(&members, command, bpf);
	else if (tracer->options.scope.pids->count)
		error_destroy(scope_list(&tracer->hooks.scope, &threads, &members));
	struct number_list pids = { 0 };
	for (size_t i = 0; i < members.capacity; i++)
		if (members.entries[i].value)
			*array_push(pids.items, pids.count) = members.entries[i].key;
	struct error *err = address_spaces_follow(&recording->state.symbolizer.spaces,
						  tracer->options.scope.is_everyone ? NULL : &pids,
						  tracer->options.geometry.cpu_count,
						  recording->poll_fd);
	if (err)
		recording->warn(
			error_advise(err, "short-lived processes will have no stacks or names"));
	free(pids.items);
	map_destroy(&threads, NULL);
	map_destroy(&members, NULL);
}

/*
 * A thread that is running when tracing begins may stay on its CPU for long, and until it leaves no
 * event says that it is there. A visit to each CPU causes a real switch, as LTTng's state dump
 * does. The recorder goes on draining meanwhile.
 */
static void cause_switches(struct bpf_source *bpf)
{
	if (!bpf->tracer.hooks.records_switches)
		return;
	cpu_tour_finish(bpf->tour);
	bpf->tour = cpu_tour_start(&bpf->tracer.options.geometry, NULL, NULL);
}

/* Switches the programs on. `command` is 0, and `gate` is NULL, unless the scope is a COMMAND. */
static struct error *begin(struct source *source, pid_t command, struct scope_bit *gate)
{
	struct bpf_source *bpf = bpf_of(source);
	struct recording *recording = source->recording;
	if (recording->follows_mappings)
		follow_mappings(bpf, command);
	// The workers must be lent the new rings too.
	drain_workers_recall(recording->workers);
	kernel_reader_open(bpf->reader);
	bpf->has_begun = true;
	// A program that the kernel has skipped before now had no event to write.
	tracer_take_misses(&bpf->tracer);
	timebase_advance(&recording->timebase);
	scoped_text struct text state = { 0 };
	struct error *err = tracer_begin(&bpf->tracer, command, &state, gate);
	if (!command && !bpf->tracer.options.starts_paused)
		cause_switches(bpf);
	// In a snapshot this state would be long out of date, and a session asks for its own dumps.
	if (!err && !recording->is_snapshot && !recording->is_shared)
		kernel_reader_write_first_state(bpf->reader, &state);
	return err;
}

static struct error *start(struct source *source)
{
	return source->recording->config.scope == SCOPE_COMMAND ? NULL : begin(source, 0, NULL);
}

static void pause_writers(struct source *source, bool pauses)
{
	tracer_set_enabled(&bpf_of(source)->tracer, !pauses);
	if (!pauses)
		cause_switches(bpf_of(source));
}

static void take_cpu(void *argument, uint32_t cpu)
{
	struct kernel_memory **memories = argument;
	kernel_memory_take_cpu(memories[0], memories[1], cpu);
}

/*
 * An event runs the old program and the new one in turn, so a change that is made from another CPU,
 * or at a set time, can fall between the two. While we run on a CPU, no event there is half done.
 */
static void take_over(struct source *source, struct source *old_source)
{
	struct tracer *tracer = &bpf_of(source)->tracer, *old = &bpf_of(old_source)->tracer;
	const struct buffer_geometry *geometry = &tracer->options.geometry;
	struct kernel_memory *memories[] = { &tracer->memory, &old->memory };
	cpu_tour_finish(cpu_tour_start(geometry, take_cpu, memories));
	if (!cpu_handover_by_timers(tracer, old))
		recording_report_gap(
			source->recording, NULL,
			error_new("a CPU stayed busy in the kernel while the rules changed, so one "
				  "of its events may be missing or repeated"));
	tracer_set_enabled(old, false);
	kernel_memory_set_enabled(&tracer->memory, geometry, true);
}

/* Places the uprobes in the tasks that lack them, and warns if calls may have been missed. */
static void follow_new_tasks(struct bpf_source *bpf)
{
	struct recording *recording = bpf->base.recording;
	struct error *err = tracer_follow_new_tasks(&bpf->tracer);
	if (err)
		recording_report_gap(recording, &bpf->has_warned_of_failed_probes,
				     error_context(err, "a new process is not probed"));
	while ((err = confinement_take_gap(&bpf->tracer.confinement)))
		recording_report_gap(recording, NULL, err);
}

static void read_wakes(struct source *source)
{
	struct bpf_source *bpf = bpf_of(source);
	if (!bpf->has_begun)
		return;
	// This clears the wake-up for a new process, so it must come before looking for those.
	kernel_reader_read_side_ring(bpf->reader);
	if (!bpf->is_stopped)
		follow_new_tasks(bpf);
}

static void collect_rings(const struct source *source, struct ring_list *rings)
{
	kernel_reader_collect_rings(bpf_of(source)->reader, rings);
}

static void list_rings(struct source *source, struct drain *drain)
{
	struct bpf_source *bpf = bpf_of(source);
	if (source->recording->wants_wake)
		atomic_store(&bpf->tracer.memory.globals->wants_wake, 1);
	kernel_reader_list_rings(bpf->reader, drain);
}

static void lose(struct bpf_source *bpf, enum loss cause, uint64_t count)
{
	recording_lose(bpf->base.recording, KERNEL_UID, cause, count);
}

static void read_counters(struct bpf_source *bpf)
{
	if (!bpf->has_begun)
		return;
	struct recording *recording = bpf->base.recording;
	const struct globals *globals = bpf->tracer.memory.globals;
	kernel_reader_read_counters(bpf->reader);
	lose(bpf, LOSS_NO_BUFFER, counter_rise(&bpf->without_ring, globals->without_ring));
	output_counters(recording->output)->unbinned +=
		counter_rise(&bpf->unbinned, globals->unbinned);
	if (bpf->is_stopped)
		return;
	lose(bpf, LOSS_SKIPPED, tracer_take_misses(&bpf->tracer));
	if (recording->timebase.now >= bpf->next_call_sweep) {
		lose(bpf, LOSS_MISSED_RETURN, tracer_sweep_calls(&bpf->tracer));
		bpf->next_call_sweep = recording->timebase.now + CALL_SWEEP_PERIOD;
	}
}

static void drain_rings(struct source *source, struct drain *drain)
{
	kernel_reader_drain(bpf_of(source)->reader, drain);
}

static void count_losses(struct source *source)
{
	read_counters(bpf_of(source));
}

static struct error *dump_state(struct source *source)
{
	struct recording *recording = source->recording;
	struct state_dump *dump = &recording->state.dump;
	timebase_advance(&recording->timebase);
	dump->time = recording->timebase.now;
	dump->records.length = 0;
	struct error *err = tracer_dump_state(&bpf_of(source)->tracer, &dump->records);
	drain_workers_recall(recording->workers);
	kernel_reader_add_dump(bpf_of(source)->reader);
	return err;
}

static void flush_rings(struct bpf_source *bpf)
{
	kernel_reader_flush(bpf->reader);
	read_counters(bpf);
}

static void flush(struct source *source)
{
	// While the programs run, a record that is held back can still get its late fields.
	if (source->recording->is_paused)
		flush_rings(bpf_of(source));
}

static void write_copies(struct source *source)
{
	read_wakes(source);
	kernel_reader_write_copies(bpf_of(source)->reader);
}

static void read_counts(struct source *source, struct count_visitor *visitor)
{
	visitor->user = KERNEL_UID;
	struct error *err = tracer_read_counts(&bpf_of(source)->tracer, visitor);
	if (err)
		recording_report_gap(source->recording, NULL, err);
}

static size_t count_slow_hooks(const struct source *source)
{
	return hooks_count_slow_links(&bpf_of(source)->tracer.hooks);
}

static uint64_t count_probe_traps(const struct source *source)
{
	const struct kernel_memory *memory = &bpf_of(source)->tracer.memory;
	uint64_t count = 0;
	for (uint32_t ring = 0; memory->areas && ring < memory->ring_count; ring++)
		count += load_relaxed(&kernel_memory_area(memory, ring)->probe_traps);
	return count;
}

static void stop(struct source *source)
{
	struct bpf_source *bpf = bpf_of(source);
	// The last sweep must come while returns are still followed. Otherwise each call in
	// progress could seem to have missed its return.
	if (bpf->has_begun) {
		follow_new_tasks(bpf);
		lose(bpf, LOSS_MISSED_RETURN, tracer_sweep_calls(&bpf->tracer));
	}
	bpf->next_call_sweep = UINT64_MAX;
	tracer_set_enabled(&bpf->tracer, false);
	timebase_advance(&source->recording->timebase);
	read_counters(bpf);
	bpf->is_stopped = true;
}

static void finish(struct source *source)
{
	flush_rings(bpf_of(source));
	if (tracer_missed_tasks(&bpf_of(source)->tracer))
		recording_report_gap(source->recording, NULL,
				     error_new("the kernel skipped the program that follows forks, "
					       "so a new task may not have been traced"));
}

const struct source_ops bpf_source_ops = {
	.is_wanted = is_wanted,
	.create = create,
	.destroy = destroy,
	.start = start,
	.admit_command = begin,
	.pause = pause_writers,
	.take_over = take_over,
	.collect_rings = collect_rings,
	.list_rings = list_rings,
	.drain = drain_rings,
	.read_wakes = read_wakes,
	.count_losses = count_losses,
	.dump_state = dump_state,
	.flush = flush,
	.write_copies = write_copies,
	.read_counts = read_counts,
	.count_slow_hooks = count_slow_hooks,
	.count_probe_traps = count_probe_traps,
	.stop = stop,
	.finish = finish,
};
