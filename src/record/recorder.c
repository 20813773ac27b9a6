#include "record/recorder_state.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "record/common/cpus.h"
#include "record/common/recovery_manifest.h"
#include "record/user/publish.h"
#include "runtime/shm/rundir_files.h"
#include "target/process_tracker.h"

/* How long an event can wait in a buffer, and a new buffer go unnoticed. */
#define DRAIN_PERIOD (500 * NS_PER_MS)
#define SCAN_PERIOD (10 * NS_PER_MS)

/* How often threads' new names are looked for, while events are being written. */
#define NAME_POLL_PERIOD (100 * NS_PER_MS)
#define NAME_POLL_PERIOD_MIN (2 * NS_PER_MS)

/* A session that notifies is woken by each event, but past so many times in a period it polls
 * instead. */
#define WAKE_PERIOD (10 * NS_PER_MS)
enum { WAKES_MAX = 30 };

/* Listing the rings for a drain takes less than this, unless the recorder is held up. */
#define LISTING_TIME_MAX (NS_PER_MS / 2)
enum { LISTING_TRIES = 3 };

#define KERNEL_RING_DEFAULT_MAX (8 * MIB)

/* As geometry_plan() takes it. Any snapshot must fit the recording's size. */
static uint64_t room_for_rings(const struct recorder_options *options)
{
	uint64_t domains = 1 + (options->kernel && rules_reach_applications(&options->rules));
	return options->output.form == OUTPUT_SNAPSHOTS && options->output.max_size ?
		       3 * (options->output.max_size / domains) :
		       UINT64_MAX;
}

static struct error *check_rings_fit(const struct recorder_options *options,
				     const struct geometry *geometry)
{
	return geometry_total_size(geometry) > room_for_rings(options) / 3 ?
		       error_usage("a snapshot of these buffers could exceed --max-size; raise "
				   "that, or lower --buffer-size") :
		       NULL;
}

static struct error *open_run_directory(struct recorder *recorder,
					const struct recorder_options *options, uid_t command_uid)
{
	const char *path = rundir_path(getenv(RUNDIR_VARIABLE));
	scoped_fd int run_fd = rundir_open(path, true);
	struct statvfs room;
	if (run_fd < 0 || fstatvfs(run_fd, &room) < 0)
		return error_advise(error_os(run_fd < 0 ? -run_fd : errno,
					     "cannot open the run directory '%s'", path),
				    "set " RUNDIR_VARIABLE " to another, for applications too");
	recorder_desc_set_config(&recorder->recording.desc, &recorder->recording.config);
	struct error *err =
		recorder_desc_init(&recorder->recording.desc, options,
				   MIN(room.f_blocks ? room.f_bavail * room.f_frsize : UINT64_MAX,
				       room_for_rings(options)));
	if (err || (err = check_rings_fit(options, &recorder->recording.desc.geometry)))
		return err;
	const struct geometry *geometry = &recorder->recording.desc.geometry;
	if (options->buffer_size && geometry->small_ring_shift)
		recorder->recording.warn(error_new(
			"the run directory lacks the room for such large buffers on every CPU, so "
			"those that the programs are not allowed on get %s",
			size_format(geometry->ring_size >> geometry->small_ring_shift).text));
	recorder->rules_size = recorder->recording.desc.rules_size;
	recorder->recording.desc.rules_size = options->starts_paused ? 0 : recorder->rules_size;
	err = recorder_add_rundir(recorder, take_fd(&run_fd), &(struct id_map){ 0 });
	if (!err && options->scope.kind != SCOPE_PIDS)
		err = rundir_prepare_user(recorder->rundirs[0], command_uid);
	return err ? error_context(err, "in the run directory '%s'", path) : NULL;
}

static struct error *watch(struct recorder *recorder, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };
	if (fd < 0 || recorder->poll_fd < 0 ||
	    epoll_ctl(recorder->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return error_os(errno, "cannot wait for events");
	return NULL;
}

static struct error *attach_kernel(struct recorder *recorder,
				   const struct recorder_options *options)
{
	const struct scope_options *scope = &options->scope;
	struct tracer_options tracer = {
		.catalog = options->kernel,
		.rules = &options->rules,
		.contexts = &options->contexts,
		.scope = { .is_everyone = scope->kind == SCOPE_ALL || scope->kind == SCOPE_CGROUP,
			   .pids = &scope->pids },
		.overwrites = recorder->recording.config.overwrites,
		.starts_paused = options->starts_paused,
	};
	if (scope->kind == SCOPE_CGROUP) {
		tracer.scope.cgroup_path = process_tracker_cgroup(recorder->tracker)->path;
		tracer.scope.cgroup_line = process_tracker_cgroup(recorder->tracker)->line;
	}
	struct error *err = geometry_plan(&tracer.geometry, &scope->cpus, options->buffer_size,
					  room_for_rings(options));
	// Unlike an application's, this memory is all cleared before tracing can begin.
	if (!options->buffer_size)
		tracer.geometry.ring_size = MIN(tracer.geometry.ring_size, KERNEL_RING_DEFAULT_MAX);
	if (!err)
		err = check_rings_fit(options, &tracer.geometry);
	if (!err)
		err = kernel_reader_create(&recorder->recording, &tracer, &recorder->kernel);
	return err ? err : watch(recorder, kernel_reader_fd(recorder->kernel));
}

static struct error *open_output(struct recorder *recorder, const struct recorder_options *options,
				 uid_t command_uid)
{
	struct recording *recording = &recorder->recording;
	struct timebase *timebase = &recording->timebase;
	struct error *warning = timebase_init(timebase, options->fast_clock);
	if (warning)
		recording->warn(warning);
	recording->desc.clock = timebase->uses_counter ? RECORD_CLOCK_COUNTER :
							 RECORD_CLOCK_MONOTONIC;
	recording->contexts = options->contexts;
	recording->rules = &options->rules;
	recording->is_snapshot = timebase->must_repeat = options->output.form == OUTPUT_SNAPSHOTS;

	timebase_advance(timebase);
	int64_t epoch_offset = (int64_t)(clock_ns(CLOCK_REALTIME) - timebase->now);
	recording->channel = options->channel ? options->channel : CHANNEL_DEFAULT;
	recording->file_limits = options->file_limits;
	recording->output = options->shared_output;
	recording->is_shared = options->shared_output;
	struct output_options output = options->output;
	output.observer = &manifest_observer;
	struct error *err =
		recording->is_shared ?
			NULL :
			output_create(&output,
				      recorder->traces_applications ? command_uid : KERNEL_UID,
				      &options->contexts, timebase->now, epoch_offset,
				      &recording->output);
	if (!err && !recording->is_shared)
		output_pause(recording->output, options->starts_paused);
	state_store_init(&recording->state, recording->output, timebase->offset,
			 recording->is_snapshot);
	recording->state.symbolizer.spaces.command_uid = command_uid;
	recording->state.symbolizer.spaces.probed = options->kernel ? &options->kernel->objects :
								      NULL;
	return err;
}

/* Those of earlier recorders would otherwise fill the run directory. */
static void leave_manifest(struct recorder *recorder, const struct recorder_options *options)
{
	scoped(manifests_destroy) struct manifests manifests;
	manifests_read(&manifests);
	for (size_t i = 0, recorders = 0; i < manifests.count; i++) {
		const struct manifest *manifest = &manifests.items[i];
		bool is_next = !i || !manifests_share_recorder(manifest, manifest - 1);
		if ((recorders += is_next) <= MANIFESTS_KEPT)
			continue;
		if (is_next)
			recorder->recording.warn(error_new("removing the buffers that '%s' left "
							   "when it was killed; 'weft recover' can "
							   "still save those of the %d since",
							   manifest->name, MANIFESTS_KEPT));
		rundir_remove_buffers(recorder->rundirs[0], manifest->recorder_id);
		manifest_remove(manifest->recorder_id);
	}
	recorder->manifest_fd = manifest_write(&recorder->recording, options->output.name);
	if (recorder->manifest_fd < 0)
		recorder->recording.warn(error_new("cannot leave a note in the run directory, so "
						   "'weft "
						   "recover' will find nothing if this recorder is "
						   "killed"));
}

static struct error *recorder_start(struct recorder *recorder,
				    const struct recorder_options *options, uid_t command_uid)
{
	struct recording *recording = &recorder->recording;
	recorder_config_init(&recording->config, options);
	recorder->traces_applications = rules_reach_applications(&options->rules);
	recorder->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	recording->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct error *err = watch(recorder, recording->doorbell_fd);
	if (!err && (options->scope.kind == SCOPE_PIDS || options->scope.kind == SCOPE_CGROUP)) {
		err = process_tracker_create(&options->scope, &recorder->tracker);
		recording->on_writer = recorder_admit_writer;
		recording->argument = recorder;
	}
	if (!err)
		err = open_output(recorder, options, command_uid);
	if (!err && recorder->traces_applications)
		err = open_run_directory(recorder, options, command_uid);
	if (!err && recorder->traces_applications && options->rules.mode == RECORDER_RECORDS)
		leave_manifest(recorder, options);
	if (!err && options->kernel)
		err = attach_kernel(recorder, options);
	if (!err && recorder->tracker)
		recorder_poll_processes(recorder);
	if (!err)
		err = take_ptr(&recorder->start_error);
	if (!err && recorder->kernel && options->scope.kind != SCOPE_COMMAND)
		err = kernel_reader_begin(recorder->kernel, 0, recorder->poll_fd, NULL);
	if (!err)
		recorder_publish(recorder);
	return err;
}

struct error *recorder_create(const struct recorder_options *options, uid_t command_uid,
			      warning_handler *warn, struct recorder **ret)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	recorder->recording.warn = warn;
	recorder->next_process_poll = UINT64_MAX;
	recorder->manifest_fd = -1;
	recorder->is_paused = options->starts_paused;
	struct error *err = recorder_start(recorder, options, command_uid);
	if (!err) {
		recorder->next_drain = clock_ns(CLOCK_MONOTONIC) + DRAIN_PERIOD;
		*ret = recorder;
		return NULL;
	}
	if (recorder->recording.output && !recorder->recording.is_shared)
		output_discard(recorder->recording.output);
	recorder_destroy(recorder);
	return err;
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_destroy(recorder->rundirs[i]);
	kernel_reader_destroy(recorder->kernel);
	state_store_destroy(&recorder->recording.state);
	if (!recorder->recording.is_shared)
		output_destroy(recorder->recording.output);
	if (recorder->manifest_fd >= 0)
		manifest_remove(recorder->recording.config.id);
	close_indirect(&recorder->manifest_fd);
	process_tracker_destroy(recorder->tracker);
	close_indirect(&recorder->recording.doorbell_fd);
	close_indirect(&recorder->poll_fd);
	free(recorder);
}

struct error *recorder_admit_command(struct recorder *recorder, pid_t command,
				     struct scope_gate *ret)
{
	*ret = (struct scope_gate){ 0 };
	// Where the kernel allows it, it knows more than applications can tell.
	struct recording *recording = &recorder->recording;
	if (recorder->traces_applications && recording->desc.geometry.has_mappings &&
	    !(recorder->kernel && kernel_reader_names_code(recorder->kernel)))
		error_destroy(address_spaces_follow(&recording->state.symbolizer.spaces,
						    &(struct numbers){ &(uint32_t){ command }, 1 },
						    recording->desc.geometry.cpu_count,
						    recorder->poll_fd));
	return recorder->kernel ?
		       kernel_reader_begin(recorder->kernel, command, recorder->poll_fd, ret) :
		       NULL;
}

uint64_t recorder_id(const struct recorder *recorder)
{
	return recorder->recording.config.id;
}

struct output *recorder_output(const struct recorder *recorder)
{
	return recorder->recording.output;
}

bool recorder_has_gaps(const struct recorder *recorder)
{
	return recorder->recording.has_gaps;
}

int recorder_fd(const struct recorder *recorder)
{
	return recorder->poll_fd;
}

bool recorder_scope_has_ended(const struct recorder *recorder)
{
	return recorder->tracker && process_tracker_scope_has_ended(recorder->tracker);
}

void recorder_tell_of_trouble(struct recorder *recorder)
{
	if (recorder->recording.state.symbolizer.spaces.lacks_descriptors &&
	    !recorder->told_of_crowd) {
		recorder->told_of_crowd = true;
		recorder->recording.warn(error_new("too many programs and libraries are open, so "
						   "some stacks are incomplete; raise 'ulimit "
						   "-n'"));
	}
	struct output *output = recorder->recording.output;
	const struct error *failure = recorder->told_of_failure ? NULL : output_failure(output);
	if (!failure)
		return;
	recorder->told_of_failure = true;
	recorder->recording.warn(error_new("in '%s': %s; events are counted as lost while that "
					   "lasts",
					   output_path(output), failure->message));
}

/*
 * If we are held up between two rings, the first one's newer events are left for the next drain,
 * and a size limit could then delete even newer ones for them. So we list the rings again.
 */
static void list_rings(struct recorder *recorder, struct drain *drain)
{
	for (int tries = 0; tries < LISTING_TRIES; tries++) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);
		drain->ring_count = drain->bytes = 0;
		if (recorder->kernel)
			kernel_reader_list_rings(recorder->kernel, drain);
		recorder_visit_buffer_readers(recorder, buffer_reader_list_rings, drain);
		if (!output_deletes_chunks(recorder->recording.output) ||
		    clock_ns(CLOCK_MONOTONIC) - start < LISTING_TIME_MAX)
			return;
	}
}

static void finish_sweep(struct recorder *recorder)
{
	struct state_store *state = &recorder->recording.state;
	if (!state_store_should_sweep(state))
		return;
	uint64_t seen_until = UINT64_MAX;
	if (state->is_snapshot)
		recorder_visit_buffer_readers(recorder, buffer_reader_keep_state, NULL);
	if (state->is_snapshot && recorder->kernel)
		seen_until = kernel_reader_keep_state(recorder->kernel);
	// The drain stops short at a record that the kernel has not finished.
	state_store_sweep(state, MIN(seen_until, recorder->settled));
}

void recorder_drain(struct recorder *recorder, bool scan, bool thorough)
{
	bool sweeps = scan && thorough &&
		      recorder->recording.timebase.now >= recorder->recording.state.sweep.due;
	address_spaces_read_sideband(&recorder->recording.state.symbolizer.spaces);
	if (sweeps)
		state_store_find_ended(&recorder->recording.state);
	timebase_advance(&recorder->recording.timebase);
	uint64_t now = recorder->recording.timebase.now;
	recorder->settled = now;
	for (size_t i = 0; scan && i < recorder->rundir_count; i++)
		rundir_scan(recorder->rundirs[i]);
	scoped(drain_destroy) struct drain drain = { &recorder->recording,
						     .is_thorough = thorough };
	list_rings(recorder, &drain);
	drain_merge(&drain);
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_drain(recorder->rundirs[i], &drain);
	uint64_t pause = recorder->kernel ?
				 kernel_reader_drain(recorder->kernel, &drain, &recorder->settled) :
				 UINT64_MAX;
	recorder->recording.counted_at = thorough ? now : recorder->recording.counted_at;
	recorder->next_kernel_drain = pause == UINT64_MAX ? pause :
							    clock_ns(CLOCK_MONOTONIC) + pause;
	if (recorder->recording.rules->mode == RECORDER_NOTIFIES &&
	    recorder->recording.state.symbolizer.deferred_count)
		state_store_complete_part(&recorder->recording.state);
	if (sweeps)
		finish_sweep(recorder);
	recorder_tell_of_trouble(recorder);
}

/* A session whose buffers are idle polls only at its thorough drains, and so wakes no more often.
 */
static void poll_names(struct recorder *recorder, uint64_t now)
{
	bool is_active = false;
	recorder_visit_buffer_readers(recorder, buffer_reader_poll_names, &is_active);
	// Programs name their threads as they start, and a brief one would otherwise never be
	// polled.
	recorder->first_name_poll = recorder->first_name_poll ? recorder->first_name_poll : now;
	uint64_t pause = MAX((now - recorder->first_name_poll) / 4, NAME_POLL_PERIOD_MIN);
	recorder->next_name_poll = is_active ? now + MIN(pause, NAME_POLL_PERIOD) : UINT64_MAX;
}

/* Gives when to look again, since a ring of the doorbell is lost if it comes just after another. */
static uint64_t pace_wakes(struct recorder *recorder, uint64_t now, bool was_woken)
{
	if (recorder->recording.rules->mode != RECORDER_NOTIFIES)
		return UINT64_MAX;
	if (now >= recorder->wakes_since + WAKE_PERIOD) {
		recorder->wakes_since = now;
		recorder->wakes = 0;
	}
	recorder->wakes += was_woken;
	recorder->last_wake = was_woken ? now : recorder->last_wake;
	recorder->recording.wants_wake = recorder->wakes < WAKES_MAX;
	return now + (recorder->recording.wants_wake ? MAX(now - recorder->last_wake, NS_PER_MS) :
						       NS_PER_MS);
}

uint64_t recorder_work(struct recorder *recorder)
{
	// The doorbell does not say whether it rang for a packet or for a new buffer.
	bool was_woken = epoll_wait(recorder->poll_fd, (struct epoll_event[64]){ { 0 } }, 64, 0) >
			 0;
	eventfd_t rings;
	recorder->scan_wanted |= eventfd_read(recorder->recording.doorbell_fd, &rings) == 0;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	uint64_t next_look = pace_wakes(recorder, now, was_woken);
	bool thorough = now >= recorder->next_drain;
	// The doorbell is not heard while we are stopped, and a limit needs every buffer in the
	// drain.
	bool wants_scan = recorder->scan_wanted ||
			  output_deletes_chunks(recorder->recording.output);
	bool scan = thorough || (wants_scan && now >= recorder->next_scan);
	if (thorough)
		recorder->next_drain = now + DRAIN_PERIOD;
	if (scan) {
		recorder->scan_wanted = false;
		recorder->next_scan = now + SCAN_PERIOD;
	}
	recorder_drain(recorder, scan, thorough);
	if (recorder->manifest_fd >= 0)
		manifests_note_alive(recorder->recording.timebase.now);
	if (now >= recorder->next_name_poll || (scan && recorder->next_name_poll == UINT64_MAX))
		poll_names(recorder, now);
	next_look = MIN(next_look, recorder->next_name_poll);

	if (now >= recorder->next_process_poll) {
		recorder_poll_processes(recorder);
		// An orphan that the census missed may have announced itself in the meantime.
		if (recorder_scope_has_ended(recorder))
			recorder_drain(recorder, true, true);
	}
	return MIN(MIN(MIN(recorder->next_drain, next_look), recorder->next_process_poll),
		   MIN(recorder->next_kernel_drain,
		       recorder->scan_wanted ? recorder->next_scan : UINT64_MAX));
}

uint64_t recorder_watermark(const struct recorder *recorder)
{
	return recorder->settled;
}

void recorder_visit_buffer_readers(struct recorder *recorder,
				   void (*visit)(struct buffer_reader *reader, void *argument),
				   void *argument)
{
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_visit_buffer_readers(recorder->rundirs[i], visit, argument);
}

void recorder_read_counts(struct recorder *recorder, struct count_visitor *visitor)
{
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_scan(recorder->rundirs[i]);
	recorder_visit_buffer_readers(recorder, buffer_reader_read_counts, visitor);
	if (recorder->kernel)
		kernel_reader_read_counts(recorder->kernel, visitor);
}

struct error *recorder_dump_state(struct recorder *recorder)
{
	return recorder->kernel ? kernel_reader_dump_state(recorder->kernel) : NULL;
}

struct ring_usage recorder_measure(struct recorder *recorder)
{
	struct ring_usage usage = { 0 };
	recorder_visit_buffer_readers(recorder, buffer_reader_measure, &usage);
	if (recorder->kernel)
		kernel_reader_measure(recorder->kernel, &usage);
	return usage;
}

void recorder_stop(struct recorder *recorder)
{
	if (!recorder->is_stopped && !recorder->recording.is_shared)
		output_mark_end(recorder->recording.output);
	if (!recorder->is_stopped)
		state_store_record_ends(&recorder->recording.state);
	recorder->is_stopped = true;
	if (recorder->kernel)
		kernel_reader_close(recorder->kernel);
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_close(recorder->rundirs[i]);
}

/* Returns whether applications' buffers may be freed. */
static bool await_writers(const struct recorder *recorder, bool processes_remain)
{
	bool frees = processes_remain && recorder->traces_applications;
	if (frees)
		await_restartable_sequences(&recorder->recording.desc.geometry);
	return frees;
}

/* The inlets finish one after another, so they cannot keep the order of time themselves. */
static void merge_last_events(struct recorder *recorder)
{
	scoped(drain_destroy) struct drain drain = { &recorder->recording, .is_thorough = true };
	list_rings(recorder, &drain);
	drain_merge(&drain);
}

struct error *recorder_finish(struct recorder *recorder, bool processes_remain)
{
	struct recording *recording = &recorder->recording;
	bool visited = await_writers(recorder, processes_remain);
	if (recording->is_snapshot && !recording->is_shared)
		recorder_take_snapshot(recorder);
	if (output_deletes_chunks(recorder->recording.output))
		merge_last_events(recorder);
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_finish(recorder->rundirs[i], visited);
	if (recorder->kernel)
		kernel_reader_finish(recorder->kernel);
	state_store_complete_part(&recording->state);
	timebase_advance(&recording->timebase);
	recorder->settled = UINT64_MAX;
	struct error *err = recording->is_shared ?
				    NULL :
				    output_finish(recording->output, recording->timebase.now);
	recorder_tell_of_trouble(recorder);
	return err;
}

void recorder_abandon(struct recorder *recorder, bool processes_remain)
{
	recorder_stop(recorder);
	bool visited = await_writers(recorder, processes_remain);
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_finish(recorder->rundirs[i], visited);
	output_discard(recorder->recording.output);
}

size_t recorder_count_slow_hooks(const struct recorder *recorder)
{
	return recorder->kernel ? kernel_reader_count_slow(recorder->kernel) : 0;
}
