#include "record/user/app_source.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "record/common/cpus.h"
#include "record/common/recovery_manifest.h"
#include "record/user/buffer_reader.h"
#include "record/user/publish.h"
#include "record/user/rundir.h"
#include "runtime/shm/rundir_files.h"

/* How often threads' new names are looked for, while events are being written. */
#define NAME_POLL_PERIOD (100 * NS_PER_MS)
#define NAME_POLL_PERIOD_MIN (2 * NS_PER_MS)
/* How long a container's run directory is kept after its last process in scope has ended. */
#define UNUSED_TIMEOUT (2 * NS_PER_S)

enum { RUNDIRS_MAX = 128 };

struct app_source {
	struct source base;
	struct recorder_desc desc;
	uint32_t rules_size; /* the size of the rules in `desc`, which says 0 during a pause */
	/*
	 * The first run directory is the recorder's own. A -p or --cgroup scope adds that of each
	 * container with a process in scope, until the container has ended.
	 */
	struct rundir *rundirs[RUNDIRS_MAX];
	size_t rundir_count;
	bool is_published;
	bool has_new_rundir; /* `desc` has yet to be published in one of the run directories */
	bool has_warned_of_scope;
	int manifest_fd;
	uint64_t first_name_poll, next_name_poll;
	bool has_awaited_writers;
};

static struct app_source *app_of(const struct source *source)
{
	return (struct app_source *)source;
}

static struct buffer_iterator buffers_of(const struct source *source)
{
	const struct app_source *app = app_of(source);
	return (struct buffer_iterator){ app->rundirs, .rundir_count = app->rundir_count };
}

static bool is_wanted(const struct recorder_options *options)
{
	return rules_trace_applications(&options->rules) || options->patched;
}

static struct error *check_rules(const struct rules *rules)
{
	scoped_free struct recorder_desc *desc = xcalloc(1, sizeof(*desc));
	return recorder_desc_set_rules(desc, rules);
}

/* Takes over `run_fd`, even on failure. `ids` maps the user ids of the directory's processes. */
static struct error *add_rundir(struct app_source *app, int run_fd, const struct id_map *ids)
{
	if (app->rundir_count == RUNDIRS_MAX) {
		close(run_fd);
		return error_new("a recording can use at most %d run directories", RUNDIRS_MAX);
	}
	struct error *err = rundir_create(app->base.recording, &app->desc.geometry, run_fd, ids,
					  &app->rundirs[app->rundir_count]);
	app->rundir_count += !err;
	app->has_new_rundir |= !err;
	return err;
}

static struct error *open_own_rundir(struct app_source *app, const struct recorder_options *options,
				     uid_t command_uid)
{
	struct recording *recording = app->base.recording;
	const char *path = rundir_path(getenv(RUNDIR_VARIABLE));
	scoped_fd int run_fd = rundir_open(path, true);
	struct statvfs info;
	if (run_fd < 0 || fstatvfs(run_fd, &info) < 0)
		return error_advise(error_os(run_fd < 0 ? -run_fd : errno,
					     "cannot open the run directory '%s'", path),
				    "set " RUNDIR_VARIABLE " to another, for applications too");
	uint64_t room = info.f_blocks ? info.f_bavail * info.f_frsize : UINT64_MAX;
	const struct buffer_geometry *geometry = &app->desc.geometry;
	struct error *err = recorder_desc_init(&app->desc, recording, options,
					       MIN(room, recording_ring_room(recording)));
	if (err || (err = recording_check_rings_fit(recording, geometry)))
		return err;
	if (options->buffer_size && geometry->small_ring_shift)
		recording->warn(error_new(
			"the run directory lacks the room for such large buffers on every CPU, so "
			"those that the programs are not allowed on get %s",
			size_format(geometry->ring_size >> geometry->small_ring_shift).text));
	recording->names_code |= geometry->has_mappings;
	app->rules_size = app->desc.rules_size;
	app->desc.rules_size = options->starts_paused ? 0 : app->rules_size;
	app->desc.probes_are_on = !options->starts_paused;
	err = add_rundir(app, take_fd(&run_fd), &(struct id_map){ 0 });
	if (!err && options->scope.kind != SCOPE_PIDS)
		err = rundir_prepare_user(app->rundirs[0], command_uid);
	return err ? error_context(err, "in the run directory '%s'", path) : NULL;
}

/* The buffers of killed recorders would otherwise fill the run directory. */
static void remove_old_manifests(struct app_source *app)
{
	scoped(manifests_destroy) struct manifests manifests;
	manifests_read(&manifests);
	for (size_t i = 0, processes = 0; i < manifests.count; i++) {
		const struct manifest *manifest = &manifests.items[i];
		bool is_next = !i || !manifests_share_process(manifest, manifest - 1);
		if ((processes += is_next) <= MANIFESTS_KEPT)
			continue;
		if (is_next)
			app->base.recording->warn(
				error_new("removing the buffers that '%s' left when it was killed; "
					  "'weft recover' can still save those of the %d recorders "
					  "that were killed after it",
					  manifest->name, MANIFESTS_KEPT));
		rundir_remove_buffers(app->rundirs[0], manifest->recorder_id);
		manifest_remove(manifest->recorder_id);
	}
}

static struct error *create(struct recording *recording, const struct recorder_options *options,
			    uid_t command_uid, struct source **ret)
{
	struct app_source *app = xcalloc(1, sizeof(*app));
	app->base = (struct source){ &app_source_ops, .recording = recording };
	app->manifest_fd = -1;
	*ret = &app->base;
	struct error *err = open_own_rundir(app, options, command_uid);
	if (err || options->rules.mode != RECORDER_RECORDS)
		return err;
	remove_old_manifests(app);
	app->manifest_fd = manifest_write(recording, &app->desc, options->output.name);
	if (app->manifest_fd < 0)
		recording->warn(
			error_new("cannot write a recovery manifest in the run directory, so 'weft "
				  "recover' will find nothing if this recorder is killed"));
	return NULL;
}

static void destroy(struct source *source)
{
	struct app_source *app = app_of(source);
	for (size_t i = 0; i < app->rundir_count; i++)
		rundir_destroy(app->rundirs[i]);
	// Without the buffers, there is nothing left to recover.
	if (app->manifest_fd >= 0)
		manifest_remove(source->recording->config.id);
	close_indirect(&app->manifest_fd);
	free(app);
}

static void publish(struct app_source *app)
{
	for (size_t i = 0; i < app->rundir_count; i++)
		rundir_publish(app->rundirs[i], &app->desc);
	app->is_published = true;
	app->has_new_rundir = false;
}

static struct error *start(struct source *source)
{
	publish(app_of(source));
	return NULL;
}

static struct error *admit_command(struct source *source, pid_t command,
				   UNUSED struct scope_bit *gate)
{
	// Where perf events are allowed, the sideband knows more mappings than applications report.
	struct recording *recording = source->recording;
	const struct buffer_geometry *geometry = &app_of(source)->desc.geometry;
	if (geometry->has_mappings && !recording->follows_mappings)
		error_destroy(
			address_spaces_follow(&recording->state.symbolizer.spaces,
					      &(struct number_list){ &(uint32_t){ command }, 1 },
					      geometry->cpu_count, recording->poll_fd));
	return NULL;
}

static void pause_writers(struct source *source, bool pauses)
{
	struct app_source *app = app_of(source);
	app->desc.rules_size = pauses ? 0 : app->rules_size;
	app->desc.probes_are_on = !pauses;
	publish(app);
}

static void retire(struct source *source)
{
	const struct app_source *app = app_of(source);
	for (size_t i = 0; i < app->rundir_count; i++)
		rundir_leave_slot(app->rundirs[i]);
}

static bool can_change_rules(const struct source *source, const struct rules *rules)
{
	// Applications decide at their first event whether to look up their ids and namespaces.
	const struct recorder_desc *desc = &app_of(source)->desc;
	return (desc->contexts | desc->named_contexts) & CONTEXTS_OF_IDENTITY ||
	       !(rules_used_contexts(rules) & CONTEXTS_OF_IDENTITY);
}

static void change_rules(struct source *source)
{
	struct app_source *app = app_of(source);
	error_destroy(recorder_desc_set_rules(&app->desc, source->recording->rules));
	app->rules_size = app->desc.rules_size;
}

static void collect_rings(const struct source *source, struct ring_list *rings)
{
	for (struct buffer_iterator each = buffers_of(source); buffer_iterator_next(&each);)
		buffer_reader_collect_rings(each.reader, rings);
}

static void list_rings(struct source *source, struct drain *drain)
{
	for (struct buffer_iterator each = buffers_of(source); buffer_iterator_next(&each);)
		buffer_reader_list_rings(each.reader, drain);
}

static void drain_rings(struct source *source, struct drain *drain)
{
	for (struct buffer_iterator each = buffers_of(source); buffer_iterator_next(&each);)
		buffer_reader_drain(each.reader, drain);
}

/* The main thread may go without a drain for long, but must know the threads that it is to poll. */
static void read_wakes(struct source *source)
{
	if (!source->recording->workers)
		return;
	for (struct buffer_iterator each = buffers_of(source); buffer_iterator_next(&each);)
		buffer_reader_read_names(each.reader);
}

static void count_losses(struct source *source)
{
	const struct app_source *app = app_of(source);
	for (size_t i = 0; i < app->rundir_count; i++)
		rundir_report_failures(app->rundirs[i]);
}

static void find_rings(struct source *source)
{
	const struct app_source *app = app_of(source);
	for (size_t i = 0; i < app->rundir_count; i++)
		rundir_scan(app->rundirs[i]);
}

static void poll_names(struct app_source *app, uint64_t now)
{
	bool is_active = false;
	for (struct buffer_iterator each = buffers_of(&app->base); buffer_iterator_next(&each);)
		is_active |= buffer_reader_poll_names(each.reader);
	// Polls are frequent at first. Programs name their threads as they start, and a brief
	// program would otherwise never be polled.
	app->first_name_poll = app->first_name_poll ? app->first_name_poll : now;
	uint64_t pause = MAX((now - app->first_name_poll) / 4, NAME_POLL_PERIOD_MIN);
	app->next_name_poll = is_active ? now + MIN(pause, NAME_POLL_PERIOD) : UINT64_MAX;
}

static uint64_t poll_source(struct source *source, uint64_t now, bool has_scanned)
{
	struct app_source *app = app_of(source);
	if (app->manifest_fd >= 0)
		manifests_note_alive(source->recording->timebase.now);
	// While the buffers are idle, names are polled only when the recorder is awake in any case.
	if (now >= app->next_name_poll || (has_scanned && app->next_name_poll == UINT64_MAX))
		poll_names(app, now);
	return app->next_name_poll;
}

/*
 * Root creates and renames directories in a run directory, and makes them readable. In a run
 * directory that a process has chosen, that is safe only if nobody but the root of the process's
 * user namespace can have put anything of root's there.
 */
static struct error *check_foreign(int run_fd, const struct id_map *ids)
{
	struct stat info;
	if (geteuid() != 0 || (fstat(run_fd, &info) == 0 && info.st_uid == id_map_outside(ids, 0) &&
			       ((info.st_mode & S_ISVTX) || !(info.st_mode & (S_IWGRP | S_IWOTH)))))
		return NULL;
	return error_new("it must belong to root, and be sticky if others can write to it; or give "
			 "weft the same " RUNDIR_VARIABLE);
}

/*
 * Adds the run directory of a process in scope, or warns if that cannot be reached. In a -p scope
 * that is not yet published, it also creates the buffers of the process's user, which can fail.
 */
static struct error *add_process(struct source *source, const struct process *process)
{
	struct app_source *app = app_of(source);
	if (geteuid() != 0 && process->uid != geteuid())
		return NULL;
	scoped_fd int run_fd = process_open_rundir(process);
	size_t index = 0;
	while (run_fd >= 0 && index < app->rundir_count &&
	       !rundir_is_at(app->rundirs[index], run_fd))
		index++;
	if (index == app->rundir_count) {
		struct id_map ids;
		id_map_read(&ids, process->pid);
		struct error *err = check_foreign(run_fd, &ids);
		if (!err)
			err = add_rundir(app, take_fd(&run_fd), &ids);
		if (err) {
			recording_report_gap(
				source->recording, &app->has_warned_of_scope,
				error_context(err, "cannot reach the run directory of process %u",
					      process->pid));
			return NULL;
		}
	}
	if (index)
		rundir_add_process(app->rundirs[index], process->pid);
	// A cgroup's users are many, and most have no instrumented program.
	return !app->is_published && source->recording->config.scope == SCOPE_PIDS ?
		       rundir_prepare_user(app->rundirs[index], process->uid) :
		       NULL;
}

/* An orphan that the process tracker has not met may still write to a run directory. */
static bool may_have_writers(struct rundir *rundir)
{
	rundir_scan(rundir);
	for (struct buffer_iterator each = { &rundir, .rundir_count = 1 };
	     buffer_iterator_next(&each);)
		if (buffer_reader_may_be_mapped(each.reader))
			return true;
	return false;
}

/* Buffers that hold counts, or events for a snapshot, must stay even if their container is gone. */
static void drop_unused_rundirs(struct app_source *app)
{
	if (app->base.recording->is_stopped || !recording_drains(app->base.recording))
		return;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = app->rundir_count; i-- > 1;) {
		struct rundir *rundir = app->rundirs[i];
		if (rundir_time_unused(rundir, now) < UNUSED_TIMEOUT || may_have_writers(rundir))
			continue;
		rundir_close(rundir);
		rundir_finish(rundir, false);
		rundir_destroy(rundir);
		app->rundirs[i] = app->rundirs[--app->rundir_count];
	}
}

static void update_scope(struct source *source, bool has_changed)
{
	struct app_source *app = app_of(source);
	struct recording *recording = source->recording;
	recorder_desc_set_scope(&app->desc, recording->tracker);
	drop_unused_rundirs(app);
	if (app->is_published && (has_changed || app->has_new_rundir))
		publish(app);
	if (process_tracker_list(recording->tracker)->has_overflowed)
		recording_report_gap(
			recording, &app->has_warned_of_scope,
			error_new("more than %d processes in scope are orphans or the first "
				  "processes of containers; the others may not be traced",
				  PUBLISHED_PROCESSES_MAX));
}

static void flush(struct source *source)
{
	for (struct buffer_iterator each = buffers_of(source); buffer_iterator_next(&each);)
		buffer_reader_flush(each.reader);
}

static void write_copies(struct source *source)
{
	for (struct buffer_iterator each = buffers_of(source); buffer_iterator_next(&each);)
		buffer_reader_write_copies(each.reader);
}

static void read_counts(struct source *source, struct count_visitor *visitor)
{
	for (struct buffer_iterator each = buffers_of(source); buffer_iterator_next(&each);)
		buffer_reader_read_counts(each.reader, visitor);
}

static void stop(struct source *source)
{
	const struct app_source *app = app_of(source);
	for (size_t i = 0; i < app->rundir_count; i++)
		rundir_close(app->rundirs[i]);
}

static void await_writers(struct source *source)
{
	await_restartable_sequences(&app_of(source)->desc.geometry);
	app_of(source)->has_awaited_writers = true;
}

static void finish(struct source *source)
{
	struct app_source *app = app_of(source);
	for (size_t i = 0; i < app->rundir_count; i++)
		rundir_finish(app->rundirs[i], app->has_awaited_writers);
}

const struct source_ops app_source_ops = {
	.is_per_user = true,
	.is_wanted = is_wanted,
	.check_rules = check_rules,
	.create = create,
	.destroy = destroy,
	.start = start,
	.admit_command = admit_command,
	.pause = pause_writers,
	.retire = retire,
	.can_change_rules = can_change_rules,
	.change_rules = change_rules,
	.collect_rings = collect_rings,
	.list_rings = list_rings,
	.drain = drain_rings,
	.read_wakes = read_wakes,
	.count_losses = count_losses,
	.find_rings = find_rings,
	.poll = poll_source,
	.add_process = add_process,
	.update_scope = update_scope,
	.flush = flush,
	.write_copies = write_copies,
	.read_counts = read_counts,
	.stop = stop,
	.await_writers = await_writers,
	.finish = finish,
	// Finishing also frees the memory of the buffers that applications still have mapped.
	.abandon = finish,
};
