#include "record/recorder.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/parallel.h"
#include "base/priority.h"
#include "base/random.h"
#include "record/common/drain_workers.h"
#include "record/common/recovery_manifest.h"
#include "record/drain_cycle.h"
#include "record/kernel/bpf_source.h"
#include "record/patch/patch_source.h"
#include "record/user/app_source.h"

/* How long an event can wait in a packet that is not full. */
#define DRAIN_PERIOD (500 * NS_PER_MS)
/* The shortest time between two searches for new rings. */
#define SCAN_PERIOD (10 * NS_PER_MS)
/* How long a new process in a -p or --cgroup scope can go unnoticed. */
#define PROCESS_POLL_PERIOD (100 * NS_PER_MS)

/* Each event wakes a notifying recorder, but after WAKES_MAX wakes in a period it polls instead. */
#define WAKE_PERIOD (10 * NS_PER_MS)
enum { WAKES_MAX = 30 };

/*
 * Most operations take the sources in this order. Switching writers on or off goes in the reverse
 * order, since telling applications can take a while. Rings are listed in the reverse order too.
 * Patched code writes to the applications' rings, and so is the last to be switched on.
 */
static const struct source_ops *const source_table[] = { &patch_source_ops, &app_source_ops,
							 &bpf_source_ops };

struct recorder {
	struct recording recording;
	struct drain_cycle cycle;
	bool is_retired;

	/* These times are by CLOCK_MONOTONIC. */
	bool wants_scan; /* the doorbell has rung since the last search for new rings */
	uint64_t next_scan;
	uint64_t next_thorough_drain;
	uint64_t next_process_poll;
	uint64_t wakes_since;
	unsigned wakes;
	uint64_t last_wake;
};

struct source *recorder_find_source(const struct recorder *recorder, const struct source_ops *ops)
{
	struct source *source = recorder->recording.first_source;
	while (source && source->ops != ops)
		source = source->next;
	return source;
}

struct process_poll {
	struct recorder *recorder;
	struct error *err;
};

static void add_process(void *argument, const struct process *process)
{
	struct process_poll *poll = argument;
	for_each_source (source, &poll->recorder->recording)
		if (source->ops->add_process && !poll->err)
			poll->err = source->ops->add_process(source, process);
}

/* Can fail only before the sources have been started. */
static struct error *poll_processes(struct recorder *recorder)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	struct process_poll poll = { .recorder = recorder };
	bool has_changed = process_tracker_poll(recorder->recording.tracker, add_process, &poll);
	call_sources(&recorder->recording, update_scope, has_changed);
	// However many processes there are, polling takes only a small share of the time.
	uint64_t end = clock_ns(CLOCK_MONOTONIC);
	recorder->next_process_poll = end + MAX(PROCESS_POLL_PERIOD, 20 * (end - start));
	return poll.err;
}

/* `first_uid` is the user whose trace the output begins with. */
static struct error *open_output(struct recording *recording,
				 const struct recorder_options *options, uid_t first_uid)
{
	struct timebase *timebase = &recording->timebase;
	struct error *warning = timebase_init(timebase, options->fast_clock);
	if (warning)
		recording->warn(warning);
	timebase->must_repeat = recording->is_snapshot;
	timebase_advance(timebase);
	recording->output = options->shared_output;
	if (recording->is_shared)
		return NULL;

	int64_t epoch_offset = (int64_t)(clock_ns(CLOCK_REALTIME) - timebase->now);
	struct output_options output = options->output;
	output.observer = &manifest_observer;
	struct error *err = output_create(&output, first_uid, &options->contexts, timebase->now,
					  epoch_offset, &recording->output);
	if (!err)
		output_pause(recording->output, options->starts_paused);
	return err;
}

static void init_config(struct recorder_config *config, const struct recorder_options *options)
{
	*config = (struct recorder_config){
		.scope = options->scope.kind,
		.overwrites = options->output.form == OUTPUT_SNAPSHOTS && !options->discards,
		.blocks = options->block_ns != 0,
	};
	while (!config->id)
		random_fill(&config->id, sizeof(config->id));
	config->lineage = options->replaces ? options->lineage : config->id;
}

static struct error *open_recording(struct recording *recording,
				    const struct recorder_options *options, uid_t command_uid)
{
	init_config(&recording->config, options);
	recording->rules = &options->rules;
	recording->contexts = options->contexts;
	recording->channel = options->channel ? options->channel : CHANNEL_DEFAULT;
	recording->file_limits = options->file_limits;
	recording->is_snapshot = options->output.form == OUTPUT_SNAPSHOTS;
	recording->is_shared = options->shared_output;
	recording->is_paused = options->starts_paused;
	size_t source_count = 0;
	bool is_per_user = false;
	for (size_t i = 0; i < COUNT_OF(source_table); i++) {
		if (!source_table[i]->is_wanted(options) || !source_table[i]->collect_rings)
			continue;
		source_count++;
		is_per_user |= source_table[i]->is_per_user;
	}
	if (recording->is_snapshot && source_count)
		recording->snapshot_share = options->output.max_size / source_count;

	recording->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	recording->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct error *err = recording_watch(recording, recording->doorbell_fd);
	if (!err && (options->scope.kind == SCOPE_PIDS || options->scope.kind == SCOPE_CGROUP))
		err = process_tracker_create(&options->scope, &recording->tracker);
	if (!err)
		err = open_output(recording, options, is_per_user ? command_uid : KERNEL_UID);
	state_store_init(&recording->state, recording->output, recording->timebase.offset,
			 recording->is_snapshot);
	recording->state.symbolizer.spaces.command_uid = command_uid;
	if (!err && recording->rules->mode == RECORDER_RECORDS && !recording->is_snapshot)
		recording->workers = drain_workers_create(recording, parallel_thread_limit());
	return err;
}

static struct error *start_sources(struct recorder *recorder,
				   const struct recorder_options *options, uid_t command_uid)
{
	struct error *err = NULL;
	for (size_t i = 0; i < COUNT_OF(source_table) && !err; i++) {
		if (!source_table[i]->is_wanted(options))
			continue;
		struct source *source;
		err = source_table[i]->create(&recorder->recording, options, command_uid, &source);
		source->previous = recorder->recording.last_source;
		*(recorder->recording.last_source ? &recorder->recording.last_source->next :
						    &recorder->recording.first_source) = source;
		recorder->recording.last_source = source;
	}
	if (!err && recorder->recording.tracker)
		err = poll_processes(recorder);
	for (struct source *source = recorder->recording.last_source; source && !err;
	     source = source->previous)
		err = source->ops->start(source);
	return err;
}

static void destroy_sources(struct recorder *recorder)
{
	drain_workers_recall(recorder->recording.workers);
	while (recorder->recording.first_source) {
		struct source *source = recorder->recording.first_source;
		recorder->recording.first_source = source->next;
		source->ops->destroy(source);
	}
	drain_workers_destroy(take_ptr(&recorder->recording.workers));
}

struct error *recorder_create(const struct recorder_options *options, uid_t command_uid,
			      warning_handler *warn, struct recorder **ret)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	recorder->recording.warn = warn;
	recorder->cycle.recording = &recorder->recording;
	recorder->next_process_poll = UINT64_MAX;
	struct error *err = open_recording(&recorder->recording, options, command_uid);
	if (!err)
		err = start_sources(recorder, options, command_uid);
	if (!err) {
		recorder->next_thorough_drain = clock_ns(CLOCK_MONOTONIC) + DRAIN_PERIOD;
		*ret = recorder;
		return NULL;
	}
	// The sources go first, since they may have used up the descriptors that discarding needs.
	destroy_sources(recorder);
	if (recorder->recording.output && !recorder->recording.is_shared)
		output_discard(recorder->recording.output);
	recorder_destroy(recorder);
	return err;
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	destroy_sources(recorder);
	struct recording *recording = &recorder->recording;
	state_store_destroy(&recording->state);
	if (!recording->is_shared)
		output_destroy(recording->output);
	timebase_destroy(&recording->timebase);
	process_tracker_destroy(recording->tracker);
	close_indirect(&recording->doorbell_fd);
	close_indirect(&recording->poll_fd);
	free(recorder);
}

struct error *recorder_admit_command(struct recorder *recorder, pid_t command,
				     struct scope_bit *ret)
{
	*ret = (struct scope_bit){ 0 };
	struct error *err = NULL;
	for (struct source *source = recorder->recording.first_source; source && !err;
	     source = source->next)
		err = source->ops->admit_command(source, command, ret);
	return err;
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
	return recorder->recording.poll_fd;
}

bool recorder_scope_has_ended(const struct recorder *recorder)
{
	const struct process_tracker *tracker = recorder->recording.tracker;
	return tracker && process_tracker_scope_has_ended(tracker);
}

uint64_t recorder_watermark(const struct recorder *recorder)
{
	return recorder->cycle.watermark;
}

/*
 * Decides whether the next event may wake a notifying recorder. Returns when to look at the rings
 * again in any case, since a wake-up is lost if it comes just after another.
 */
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
	struct recording *recording = &recorder->recording;
	struct epoll_event events[64];
	bool was_woken = epoll_wait(recording->poll_fd, events, COUNT_OF(events), 0) > 0;
	// The doorbell does not say whether it rang for a packet or for a new buffer.
	recorder->wants_scan |= eventfd_read(recording->doorbell_fd, &(eventfd_t){ 0 }) == 0;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	uint64_t next = pace_wakes(recorder, now, was_woken);
	bool is_thorough = now >= recorder->next_thorough_drain;
	// A recorder that a signal has stopped misses the doorbell, and a size limit needs every
	// buffer in the drain.
	bool wants_scan = recorder->wants_scan || output_deletes_chunks(recording->output);
	bool scans = is_thorough || (wants_scan && now >= recorder->next_scan);
	if (is_thorough)
		recorder->next_thorough_drain = now + DRAIN_PERIOD;
	if (scans) {
		recorder->wants_scan = false;
		recorder->next_scan = now + SCAN_PERIOD;
	}
	uint64_t next_drain = drain_cycle_step(&recorder->cycle, now, scans, is_thorough);
	next = MIN(next, next_drain);
	priority_lower_if_due(now);

	for_each_source (source, &recorder->recording) {
		uint64_t due = source->ops->poll ? source->ops->poll(source, now, scans) : next;
		next = MIN(next, due);
	}
	if (now >= recorder->next_process_poll) {
		error_destroy(poll_processes(recorder));
		// An orphan that the tracker missed may have announced itself in the meantime.
		if (recorder_scope_has_ended(recorder))
			drain_cycle_drain_all(&recorder->cycle);
	}
	next = MIN(next, recorder->next_thorough_drain);
	next = MIN(next, recorder->next_process_poll);
	return recorder->wants_scan ? MIN(next, recorder->next_scan) : next;
}

void recorder_read_counts(struct recorder *recorder, struct count_visitor *visitor)
{
	drain_cycle_find_rings(&recorder->cycle);
	call_sources(&recorder->recording, read_counts, visitor);
}

struct ring_usage recorder_ring_usage(struct recorder *recorder)
{
	struct ring_usage usage = { .has_state_dump =
					    recorder->recording.state.dump.records.length };
	scoped(ring_list_destroy) struct ring_list rings =
		drain_cycle_collect_rings(&recorder->cycle);
	for (size_t i = 0; i < rings.count; i++)
		rings.items[i]->ops->measure(rings.items[i], &usage);
	return usage;
}

struct error *recorder_dump_state(struct recorder *recorder)
{
	struct error *err = NULL;
	for (struct source *source = recorder->recording.first_source; source && !err;
	     source = source->next)
		err = source->ops->dump_state ? source->ops->dump_state(source) : NULL;
	return err;
}

void recorder_pause(struct recorder *recorder, bool pauses)
{
	if (recorder->recording.is_stopped || recorder->is_retired)
		return;
	recorder->recording.is_paused = pauses;
	call_sources_in_reverse(&recorder->recording, pause, pauses);
}

void recorder_pause_recording(struct recorder *recorder, bool pauses)
{
	if (pauses)
		recorder_pause(recorder, true);
	output_pause(recorder->recording.output, pauses);
	if (!pauses)
		recorder_pause(recorder, false);
}

void recorder_options_set_predecessor(struct recorder_options *options, const struct recorder *old)
{
	options->replaces = old ? old->recording.config.id : 0;
	options->lineage = old ? old->recording.config.lineage : 0;
}

void recorder_take_over(struct recorder *recorder, struct recorder *old)
{
	// The new recorder goes first, so that no event falls between the two.
	recorder->recording.is_paused = false;
	for_each_source_in_reverse (source, &recorder->recording) {
		struct source *replaced = recorder_find_source(old, source->ops);
		if (replaced && source->ops->take_over)
			source->ops->take_over(source, replaced);
		else if (source->ops->pause)
			source->ops->pause(source, false);
	}
	recorder_pause(old, true);
}

void recorder_retire(struct recorder *recorder)
{
	if (!recorder->recording.is_paused)
		recorder_pause(recorder, true);
	recorder->is_retired = true;
	call_sources(&recorder->recording, retire);
}

struct error *recorder_check_rules(const struct rules *rules)
{
	struct error *err = NULL;
	for (size_t i = 0; i < COUNT_OF(source_table) && !err; i++)
		err = source_table[i]->check_rules ? source_table[i]->check_rules(rules) : NULL;
	return err;
}

bool recorder_can_change_rules(const struct recorder *recorder,
			       const struct recorder_options *options)
{
	for (size_t i = 0; i < COUNT_OF(source_table); i++) {
		const struct source_ops *ops = source_table[i];
		const struct source *source = recorder_find_source(recorder, ops);
		if (!source && ops->is_wanted(options))
			return false;
		if (source &&
		    !(ops->can_change_rules && ops->can_change_rules(source, &options->rules)))
			return false;
	}
	return recorder->recording.first_source &&
	       recorder->recording.rules->mode == RECORDER_RECORDS &&
	       contexts_equal(&recorder->recording.contexts, &options->contexts);
}

void recorder_change_rules(struct recorder *recorder, const struct recorder_options *options)
{
	recorder->recording.rules = &options->rules;
	recorder->recording.channel = options->channel;
	call_sources(&recorder->recording, change_rules);
	recorder_pause(recorder, recorder->recording.is_paused);
}

/* A thread that ends after recorder_stop() was still alive when the trace ended. */
static void record_ended_threads(struct recording *recording)
{
	if (!recording->is_stopped)
		state_store_record_ends(&recording->state);
}

void recorder_flush(struct recorder *recorder)
{
	drain_cycle_drain_all(&recorder->cycle);
	call_sources(&recorder->recording, flush);
	record_ended_threads(&recorder->recording);
	state_store_complete_part(&recorder->recording.state);
}

void recorder_clear(struct recorder *recorder)
{
	drain_workers_recall(recorder->recording.workers);
	state_store_begin_part(&recorder->recording.state);
	recorder->recording.state.dump.records.length = 0;
	scoped(ring_list_destroy) struct ring_list rings =
		drain_cycle_collect_rings(&recorder->cycle);
	for (size_t i = 0; i < rings.count; i++)
		rings.items[i]->ops->clear(rings.items[i]);
}

void recorder_copy_rings(struct recorder *recorder, uint64_t size)
{
	drain_cycle_find_rings(&recorder->cycle);
	scoped(ring_list_destroy) struct ring_list rings =
		drain_cycle_collect_rings(&recorder->cycle);
	output_mark_end(recorder->recording.output);
	for (size_t i = 0; i < rings.count; i++)
		rings.items[i]->ops->copy(rings.items[i], size);
	timebase_advance(&recorder->recording.timebase);
}

void recorder_write_copies(struct recorder *recorder)
{
	record_ended_threads(&recorder->recording);
	state_store_begin_part(&recorder->recording.state);
	call_sources(&recorder->recording, write_copies);
	state_store_complete_part(&recorder->recording.state);
}

/* Returns how many bytes of each ring fit a snapshot. */
static uint64_t share_snapshot_room(struct recorder *recorder)
{
	uint64_t room = output_snapshot_room(recorder->recording.output);
	struct ring_usage usage = recorder_ring_usage(recorder);
	if (usage.used <= room)
		return UINT64_MAX;
	// Rings are copied in whole packets, and the newest packet may have hardly any events.
	uint64_t packet = MIN(usage.ring_size / 4, PACKET_SIZE_MAX);
	uint64_t share = room / usage.ring_count;
	// Quiet rings leave the rest of their shares to the busy ones.
	if (usage.busy_count && usage.quiet_used < room)
		share = MAX(share, (room - usage.quiet_used) / usage.busy_count);
	return MAX(share, room > packet ? MIN(room, 2 * packet) : packet);
}

/* Leaves the snapshot's part open. */
static void take_snapshot(struct recorder *recorder)
{
	recorder_copy_rings(recorder, share_snapshot_room(recorder));
	output_open_part(recorder->recording.output);
	recorder_write_copies(recorder);
}

char *recorder_rotate_or_snapshot(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	output_mark_end(recording->output);
	if (recording->is_snapshot)
		take_snapshot(recorder);
	else
		drain_cycle_drain_all(&recorder->cycle);
	recording_close_part(recording);
	char *path = output_last_part(recording->output).has_failed ?
			     NULL :
			     xstrdup(output_last_part(recording->output).path);
	if (!recording->is_snapshot)
		recording_open_part(recording);
	drain_cycle_warn_of_failures(&recorder->cycle);
	return path;
}

void recorder_stop(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	if (!recording->is_stopped && !recording->is_shared)
		output_mark_end(recording->output);
	record_ended_threads(recording);
	recording->is_stopped = true;
	drain_workers_dismiss(recording->workers);
	call_sources_in_reverse(&recorder->recording, stop);
}

struct error *recorder_finish(struct recorder *recorder, bool processes_remain)
{
	struct recording *recording = &recorder->recording;
	if (processes_remain)
		call_sources(&recorder->recording, await_writers);
	if (recording->is_snapshot && !recording->is_shared)
		take_snapshot(recorder);
	// The sources finish one after another, so they cannot keep the order of time themselves.
	if (output_deletes_chunks(recording->output))
		drain_cycle_merge_last(&recorder->cycle);
	call_sources(&recorder->recording, finish);
	call_sources(&recorder->recording, report_gaps);
	// What follows can take long. In a session, other recorders may still be busy.
	if (!recording->is_shared)
		priority_lower_if_due(UINT64_MAX);
	state_store_complete_part(&recording->state);
	timebase_advance(&recording->timebase);
	recorder->cycle.watermark = UINT64_MAX;
	struct error *err = recording->is_shared ?
				    NULL :
				    output_finish(recording->output, recording->timebase.now);
	drain_cycle_warn_of_failures(&recorder->cycle);
	return err;
}

void recorder_abandon(struct recorder *recorder, bool processes_remain)
{
	recorder_stop(recorder);
	if (processes_remain)
		call_sources(&recorder->recording, await_writers);
	call_sources(&recorder->recording, abandon);
	output_discard(recorder->recording.output);
}

size_t recorder_count_slow_hooks(const struct recorder *recorder)
{
	size_t count = 0;
	for_each_source (source, &recorder->recording)
		count += source->ops->count_slow_hooks ? source->ops->count_slow_hooks(source) : 0;
	return count;
}

uint64_t recorder_count_probe_traps(const struct recorder *recorder)
{
	uint64_t count = 0;
	for_each_source (source, &recorder->recording)
		count += source->ops->count_probe_traps ? source->ops->count_probe_traps(source) :
							  0;
	return count;
}
