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
static uint64_t room_for_rings(const struct session_options *options)
{
	uint64_t domains = 1 + (options->kernel && rules_reach_applications(&options->rules));
	return options->output.form == OUTPUT_SNAPSHOTS && options->output.max_size ?
		       3 * (options->output.max_size / domains) :
		       UINT64_MAX;
}

static struct error *check_rings_fit(const struct session_options *options,
				     const struct geometry *geometry)
{
	return geometry_total_size(geometry) > room_for_rings(options) / 3 ?
		       error_usage("a snapshot of these buffers could exceed --max-size; raise "
				   "that, or lower --buffer-size") :
		       NULL;
}

static struct error *open_run_folder(struct session *session, const struct session_options *options,
				     uid_t command_uid)
{
	const char *path = rundir_path(getenv(RUNDIR_VARIABLE));
	scoped_fd int run_fd = rundir_open(path, true);
	struct statvfs room;
	if (run_fd < 0 || fstatvfs(run_fd, &room) < 0)
		return error_advise(error_os(run_fd < 0 ? -run_fd : errno,
					     "cannot open the run folder '%s'", path),
				    "set " RUNDIR_VARIABLE " to another, for applications too");
	posting_set_config(&session->recording.posting, &session->recording.config);
	struct error *err =
		posting_init(&session->recording.posting, options,
			     MIN(room.f_blocks ? room.f_bavail * room.f_frsize : UINT64_MAX,
				 room_for_rings(options)));
	if (err || (err = check_rings_fit(options, &session->recording.posting.geometry)))
		return err;
	const struct geometry *geometry = &session->recording.posting.geometry;
	if (options->buffer_size && geometry->small_ring_shift)
		session->recording.warn(error_new(
			"the run folder lacks the room for such large buffers on every CPU, so "
			"those that the programs are not allowed on get %s",
			size_format(geometry->ring_size >> geometry->small_ring_shift).text));
	session->rules_size = session->recording.posting.rules_size;
	session->recording.posting.rules_size = options->starts_paused ? 0 : session->rules_size;
	err = session_add_venue(session, take_fd(&run_fd), &(struct id_map){ 0 });
	if (!err && options->scope.kind != SCOPE_PIDS)
		err = venue_prepare_user(session->venues[0], command_uid);
	return err ? error_context(err, "in the run folder '%s'", path) : NULL;
}

static struct error *watch(struct session *session, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };
	if (fd < 0 || session->poll_fd < 0 ||
	    epoll_ctl(session->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return error_os(errno, "cannot wait for events");
	return NULL;
}

static struct error *attach_kernel(struct session *session, const struct session_options *options)
{
	const struct scope_options *scope = &options->scope;
	struct tracer_options tracer = {
		.catalog = options->kernel,
		.rules = &options->rules,
		.contexts = &options->contexts,
		.scope = { .is_everyone = scope->kind == SCOPE_ALL || scope->kind == SCOPE_CGROUP,
			   .pids = &scope->pids },
		.overwrites = session->recording.config.overwrites,
		.starts_paused = options->starts_paused,
	};
	if (scope->kind == SCOPE_CGROUP) {
		tracer.scope.cgroup_path = census_cgroup(session->census)->path;
		tracer.scope.cgroup_line = census_cgroup(session->census)->line;
	}
	struct error *err = geometry_plan(&tracer.geometry, &scope->cpus, options->buffer_size,
					  room_for_rings(options));
	// Unlike an application's, this memory is all cleared before tracing can begin.
	if (!options->buffer_size)
		tracer.geometry.ring_size = MIN(tracer.geometry.ring_size, KERNEL_RING_DEFAULT_MAX);
	if (!err)
		err = check_rings_fit(options, &tracer.geometry);
	if (!err)
		err = kernel_inlet_create(&session->recording, &tracer, &session->kernel);
	return err ? err : watch(session, kernel_inlet_fd(session->kernel));
}

static struct error *open_output(struct session *session, const struct session_options *options,
				 uid_t command_uid)
{
	struct recording *recording = &session->recording;
	struct timebase *timebase = &recording->timebase;
	struct error *warning = timebase_init(timebase, options->fast_clock);
	if (warning)
		recording->warn(warning);
	recording->posting.clock = timebase->uses_counter ? POSTED_COUNTER : POSTED_MONOTONIC;
	recording->contexts = options->contexts;
	recording->rules = &options->rules;
	recording->is_kept = timebase->must_repeat = options->output.form == OUTPUT_SNAPSHOTS;

	timebase_advance(timebase);
	int64_t epoch_offset = (int64_t)(clock_ns(CLOCK_REALTIME) - timebase->now);
	recording->channel = options->channel ? options->channel : CHANNEL_DEFAULT;
	recording->file_limits = options->file_limits;
	recording->output = options->shared_output;
	recording->is_shared = options->shared_output;
	struct error *err =
		recording->is_shared ?
			NULL :
			output_create(&options->output,
				      session->traces_applications ? command_uid : KERNEL_UID,
				      &options->contexts, timebase->now, epoch_offset,
				      &recording->output);
	if (!err && !recording->is_shared)
		output_pause(recording->output, options->starts_paused);
	recording->namer = (struct namer){
		recording->output,
		.atlas = { timebase->offset, .command_uid = command_uid,
			   .probed = options->kernel ? &options->kernel->objects : NULL }
	};
	return err;
}

/* Those of earlier recorders would otherwise fill the run folder. */
static void leave_will(struct session *session, const struct session_options *options)
{
	scoped(wills_destroy) struct wills wills;
	wills_read(&wills);
	for (size_t i = 0, recorders = 0; i < wills.count; i++) {
		const struct will *will = &wills.items[i];
		bool is_next = !i || !wills_share_recorder(will, will - 1);
		if ((recorders += is_next) <= WILLS_KEPT)
			continue;
		if (is_next)
			session->recording.warn(error_new("removing the buffers that '%s' left "
							  "when it was killed; 'weft recover' can "
							  "still save those of the %d since",
							  will->name, WILLS_KEPT));
		venue_remove_buffers(session->venues[0], will->session);
		will_remove(will->session);
	}
	session->will_fd = will_write(&session->recording, options->output.name);
	if (session->will_fd < 0)
		session->recording.warn(error_new("cannot leave a note in the run folder, so 'weft "
						  "recover' will find nothing if this recorder is "
						  "killed"));
}

static struct error *session_start(struct session *session, const struct session_options *options,
				   uid_t command_uid)
{
	struct recording *recording = &session->recording;
	recorder_config_init(&recording->config, options);
	session->traces_applications = rules_reach_applications(&options->rules);
	session->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	recording->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct error *err = watch(session, recording->doorbell_fd);
	if (!err && (options->scope.kind == SCOPE_PIDS || options->scope.kind == SCOPE_CGROUP)) {
		err = census_create(&options->scope, &session->census);
		recording->on_writer = session_admit_writer;
		recording->argument = session;
	}
	if (!err)
		err = open_output(session, options, command_uid);
	if (!err && session->traces_applications)
		err = open_run_folder(session, options, command_uid);
	if (!err && session->traces_applications && options->rules.action == ACTION_RECORD)
		leave_will(session, options);
	if (!err && options->kernel)
		err = attach_kernel(session, options);
	if (!err && session->census)
		session_take_census(session);
	if (!err)
		err = take_ptr(&session->start_error);
	if (!err && session->kernel && options->scope.kind != SCOPE_COMMAND)
		err = kernel_inlet_begin(session->kernel, 0, session->poll_fd, NULL);
	if (!err)
		session_post(session);
	return err;
}

struct error *session_create(const struct session_options *options, uid_t command_uid,
			     warning_handler *warn, struct session **ret)
{
	struct session *session = xcalloc(1, sizeof(*session));
	session->recording.warn = warn;
	session->next_census = UINT64_MAX;
	session->will_fd = -1;
	session->is_paused = options->starts_paused;
	struct error *err = session_start(session, options, command_uid);
	if (!err) {
		session->next_drain = clock_ns(CLOCK_MONOTONIC) + DRAIN_PERIOD;
		*ret = session;
		return NULL;
	}
	if (session->recording.output && !session->recording.is_shared)
		output_discard(session->recording.output);
	session_destroy(session);
	return err;
}

void session_destroy(struct session *session)
{
	if (!session)
		return;
	for (size_t i = 0; i < session->venue_count; i++)
		venue_destroy(session->venues[i]);
	kernel_inlet_destroy(session->kernel);
	namer_destroy(&session->recording.namer);
	if (!session->recording.is_shared)
		output_destroy(session->recording.output);
	if (session->will_fd >= 0)
		will_remove(session->recording.config.id);
	close_indirect(&session->will_fd);
	census_destroy(session->census);
	close_indirect(&session->recording.doorbell_fd);
	close_indirect(&session->poll_fd);
	free(session);
}

struct error *session_admit(struct session *session, pid_t command, struct gate *ret)
{
	*ret = (struct gate){ 0 };
	// Where the kernel allows it, it knows more than applications can tell.
	struct recording *recording = &session->recording;
	if (session->traces_applications && recording->posting.geometry.has_mappings &&
	    !(session->kernel && kernel_inlet_names_code(session->kernel)))
		error_destroy(atlas_follow(
			&recording->namer.atlas, &(struct numbers){ &(uint32_t){ command }, 1 },
			recording->posting.geometry.cpu_count, session->poll_fd));
	return session->kernel ?
		       kernel_inlet_begin(session->kernel, command, session->poll_fd, ret) :
		       NULL;
}

uint64_t session_id(const struct session *session)
{
	return session->recording.config.id;
}

struct output *session_output(const struct session *session)
{
	return session->recording.output;
}

bool session_has_gaps(const struct session *session)
{
	return session->recording.has_gaps;
}

int session_fd(const struct session *session)
{
	return session->poll_fd;
}

bool session_is_over(const struct session *session)
{
	return session->census && census_is_over(session->census);
}

void session_tell_of_trouble(struct session *session)
{
	if (session->recording.namer.atlas.is_crowded && !session->told_of_crowd) {
		session->told_of_crowd = true;
		session->recording.warn(error_new("too many programs and libraries are open, so "
						  "some stacks are incomplete; raise 'ulimit -n'"));
	}
	struct output *output = session->recording.output;
	const struct error *failure = session->told_of_failure ? NULL : output_failure(output);
	if (!failure)
		return;
	session->told_of_failure = true;
	session->recording.warn(error_new("in '%s': %s; events are counted as lost while that "
					  "lasts",
					  output_path(output), failure->message));
}

/*
 * If we are held up between two rings, the first one's newer events are left for the next drain,
 * and a size limit could then delete even newer ones for them. So we list the rings again.
 */
static void list_rings(struct session *session, struct drain *drain)
{
	for (int tries = 0; tries < LISTING_TRIES; tries++) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);
		drain->ring_count = drain->bytes = 0;
		if (session->kernel)
			kernel_inlet_list_rings(session->kernel, drain);
		session_visit_inlets(session, inlet_list_rings, drain);
		if (!output_deletes_chunks(session->recording.output) ||
		    clock_ns(CLOCK_MONOTONIC) - start < LISTING_TIME_MAX)
			return;
	}
}

void session_drain(struct session *session, bool scan, bool thorough)
{
	bool sweeps = scan && thorough && session->recording.timebase.now >= session->sweep.due;
	atlas_read_sideband(&session->recording.namer.atlas);
	if (sweeps)
		state_sweep_begin(session);
	timebase_advance(&session->recording.timebase);
	uint64_t now = session->recording.timebase.now;
	session->settled = now;
	for (size_t i = 0; scan && i < session->venue_count; i++)
		venue_scan(session->venues[i]);
	scoped(drain_destroy) struct drain drain = { &session->recording, .is_thorough = thorough };
	list_rings(session, &drain);
	drain_merge(&drain);
	for (size_t i = 0; i < session->venue_count; i++)
		venue_drain(session->venues[i], &drain);
	uint64_t pause = session->kernel ?
				 kernel_inlet_drain(session->kernel, &drain, &session->settled) :
				 UINT64_MAX;
	session->recording.counted_at = thorough ? now : session->recording.counted_at;
	session->next_kernel_drain = pause == UINT64_MAX ? pause :
							   clock_ns(CLOCK_MONOTONIC) + pause;
	if (session->recording.rules->action == ACTION_NOTIFY &&
	    session->recording.namer.later_count)
		namer_complete(&session->recording.namer);
	if (sweeps)
		state_sweep_finish(session);
	session_tell_of_trouble(session);
}

/* A session whose buffers are idle polls only at its thorough drains, and so wakes no more often.
 */
static void poll_names(struct session *session, uint64_t now)
{
	bool is_active = false;
	session_visit_inlets(session, inlet_poll_names, &is_active);
	// Programs name their threads as they start, and a brief one would otherwise never be
	// polled.
	session->first_name_poll = session->first_name_poll ? session->first_name_poll : now;
	uint64_t pause = MAX((now - session->first_name_poll) / 4, NAME_POLL_PERIOD_MIN);
	session->next_name_poll = is_active ? now + MIN(pause, NAME_POLL_PERIOD) : UINT64_MAX;
}

/* Gives when to look again, since a ring of the doorbell is lost if it comes just after another. */
static uint64_t pace_wakes(struct session *session, uint64_t now, bool was_woken)
{
	if (session->recording.rules->action != ACTION_NOTIFY)
		return UINT64_MAX;
	if (now >= session->wakes_since + WAKE_PERIOD) {
		session->wakes_since = now;
		session->wakes = 0;
	}
	session->wakes += was_woken;
	session->last_wake = was_woken ? now : session->last_wake;
	session->recording.wants_wake = session->wakes < WAKES_MAX;
	return now + (session->recording.wants_wake ? MAX(now - session->last_wake, NS_PER_MS) :
						      NS_PER_MS);
}

uint64_t session_work(struct session *session)
{
	// The doorbell does not say whether it rang for a packet or for a new buffer.
	bool was_woken = epoll_wait(session->poll_fd, (struct epoll_event[64]){ { 0 } }, 64, 0) > 0;
	eventfd_t rings;
	session->scan_wanted |= eventfd_read(session->recording.doorbell_fd, &rings) == 0;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	uint64_t next_look = pace_wakes(session, now, was_woken);
	bool thorough = now >= session->next_drain;
	// The doorbell is not heard while we are stopped, and a limit needs every buffer in the
	// drain.
	bool wants_scan = session->scan_wanted || output_deletes_chunks(session->recording.output);
	bool scan = thorough || (wants_scan && now >= session->next_scan);
	if (thorough)
		session->next_drain = now + DRAIN_PERIOD;
	if (scan) {
		session->scan_wanted = false;
		session->next_scan = now + SCAN_PERIOD;
	}
	session_drain(session, scan, thorough);
	if (session->will_fd >= 0)
		wills_note_alive(session->recording.timebase.now);
	if (now >= session->next_name_poll || (scan && session->next_name_poll == UINT64_MAX))
		poll_names(session, now);
	next_look = MIN(next_look, session->next_name_poll);

	if (now >= session->next_census) {
		session_take_census(session);
		// An orphan that the census missed may have announced itself in the meantime.
		if (session_is_over(session))
			session_drain(session, true, true);
	}
	return MIN(MIN(MIN(session->next_drain, next_look), session->next_census),
		   MIN(session->next_kernel_drain,
		       session->scan_wanted ? session->next_scan : UINT64_MAX));
}

uint64_t session_settled(const struct session *session)
{
	return session->settled;
}

void session_visit_inlets(struct session *session,
			  void (*visit)(struct inlet *inlet, void *argument), void *argument)
{
	for (size_t i = 0; i < session->venue_count; i++)
		venue_visit_inlets(session->venues[i], visit, argument);
}

void session_read_counts(struct session *session, struct count_visitor *visitor)
{
	for (size_t i = 0; i < session->venue_count; i++)
		venue_scan(session->venues[i]);
	session_visit_inlets(session, inlet_read_counts, visitor);
	if (session->kernel)
		kernel_inlet_read_counts(session->kernel, visitor);
}

struct error *session_dump_state(struct session *session)
{
	return session->kernel ? kernel_inlet_dump_state(session->kernel) : NULL;
}

struct usage_of_rings session_measure(struct session *session)
{
	struct usage_of_rings usage = { 0 };
	session_visit_inlets(session, inlet_measure, &usage);
	if (session->kernel)
		kernel_inlet_measure(session->kernel, &usage);
	return usage;
}

void session_stop(struct session *session)
{
	if (!session->is_stopped && !session->recording.is_shared)
		output_mark_end(session->recording.output);
	if (!session->is_stopped)
		session_visit_inlets(session, inlet_note_ended, NULL);
	session->is_stopped = true;
	if (session->kernel)
		kernel_inlet_close(session->kernel);
	for (size_t i = 0; i < session->venue_count; i++)
		venue_close(session->venues[i]);
}

/* Returns whether applications' buffers may be freed. */
static bool await_writers(const struct session *session, bool processes_remain)
{
	bool frees = processes_remain && session->traces_applications;
	if (frees)
		geometry_visit_cpus(&session->recording.posting.geometry);
	return frees;
}

/* The inlets finish one after another, so they cannot keep the order of time themselves. */
static void merge_last_events(struct session *session)
{
	scoped(drain_destroy) struct drain drain = { &session->recording, .is_thorough = true };
	list_rings(session, &drain);
	drain_merge(&drain);
}

struct error *session_finish(struct session *session, bool processes_remain)
{
	struct recording *recording = &session->recording;
	bool visited = await_writers(session, processes_remain);
	if (recording->is_kept && !recording->is_shared)
		session_take_snapshot(session);
	if (output_deletes_chunks(session->recording.output))
		merge_last_events(session);
	for (size_t i = 0; i < session->venue_count; i++)
		venue_finish(session->venues[i], visited);
	if (session->kernel)
		kernel_inlet_finish(session->kernel);
	namer_complete(&recording->namer);
	timebase_advance(&recording->timebase);
	session->settled = UINT64_MAX;
	struct error *err = recording->is_shared ?
				    NULL :
				    output_finish(recording->output, recording->timebase.now);
	session_tell_of_trouble(session);
	return err;
}

void session_abandon(struct session *session, bool processes_remain)
{
	session_stop(session);
	bool visited = await_writers(session, processes_remain);
	for (size_t i = 0; i < session->venue_count; i++)
		venue_finish(session->venues[i], visited);
	output_discard(session->recording.output);
}

size_t session_count_slow_hooks(const struct session *session)
{
	return session->kernel ? kernel_inlet_count_slow(session->kernel) : 0;
}
