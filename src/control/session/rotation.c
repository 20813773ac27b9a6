/* A background session's chunks and snapshots. */
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "control/session/session.h"
#include "record/common/timebase.h"

/* Of a snapshot, for what is not its events. */
#define SNAPSHOT_OVERHEAD (32 * KIB)

static struct error *check_was_started(const struct runner *runner)
{
	return runner->was_started ?
		       NULL :
		       error_new("session '%s' has never been started", runner->config.name);
}

static char *name_chunk(const struct runner *runner)
{
	return xasprintf("%s-%s-%u", runner->chunk_began.text, date_format(DATE_WITH_ZONE).text,
			 runner->chunks);
}

static char *chunk_path(const struct runner *runner, const char *name)
{
	return xasprintf("%s/" TRACE_ARCHIVES_FOLDER "/%s", runner->config.path, name);
}

static void forget_events(const struct runner *runner)
{
	for (size_t i = 0; i < runner->engine_count; i++)
		if (runner->engines[i]->session)
			session_forget(runner->engines[i]->session);
}

static uint64_t count_events(const struct runner *runner)
{
	struct totals totals = output_totals(runner->output);
	return totals.events + totals.all_lost;
}

bool runner_chunk_is_needless(struct runner *runner)
{
	if (!runner->is_chunk_unused)
		return false;
	runner_flush(runner);
	return count_events(runner) == runner->rotated_events;
}

void runner_begin_chunk(struct runner *runner)
{
	forget_events(runner);
	runner->chunk_began = date_format(DATE_WITH_ZONE);
	runner->rotated_bytes = output_totals(runner->output).bytes;
	runner->rotated_events = count_events(runner);
	runner->is_chunk_unused = !runner->is_started;
}

/* With -1, the chunk is deleted. */
static struct error *end_chunk(struct runner *runner, int archive_fd)
{
	if (runner->config.path)
		output_mark_end(runner->output);
	runner_flush(runner);
	// Recovery does not look in the archives, so the rings must know before anything goes
	// there.
	output_settle(runner->output, 0);
	forget_events(runner);
	struct error *err = runner->config.path ?
				    output_archive(runner->output, archive_fd, trace_clock_read()) :
				    NULL;
	runner_begin_chunk(runner);
	error_keep(&err, output_account(runner->output, !runner->is_started));
	return err;
}

struct error *runner_rotate(struct runner *runner, char **ret)
{
	if (!runner->config.path)
		return error_new("session '%s' only takes snapshots, so it has nothing to rotate",
				 runner->config.name);
	if (runner_chunk_is_needless(runner))
		return error_new("session '%s' has been rotated or cleared since it stopped",
				 runner->config.name);
	scoped_free char *name = name_chunk(runner);
	scoped_fd int fd = -1;
	struct error *err = check_was_started(runner);
	if (err || (err = output_make_archive(runner->output, name, &fd)))
		return err;
	monitor_rotation(runner, CONDITION_ROTATION_STARTS, NULL);
	if ((err = end_chunk(runner, fd)))
		return err;
	monitor_rotation(runner, CONDITION_ROTATION_FINISHES, *ret = chunk_path(runner, name));
	runner->chunks++;
	return NULL;
}

struct error *runner_archive_last(struct runner *runner, char **ret)
{
	scoped_free char *name = name_chunk(runner);
	scoped_fd int fd = -1;
	struct error *err = output_make_archive(runner->output, name, &fd);
	if (err)
		return err;
	monitor_rotation(runner, CONDITION_ROTATION_STARTS, NULL);
	if (!(err = output_archive_last(runner->output, fd)))
		monitor_rotation(runner, CONDITION_ROTATION_FINISHES,
				 *ret = chunk_path(runner, name));
	return err;
}

uint64_t runner_keep_schedule(struct runner *runner, uint64_t now)
{
	const struct session_config *config = &runner->config;
	uint64_t period = MAX(MIN(config->rotation_timer, UINT64_MAX / 4000) * 1000, NS_PER_MS);
	if (!runner->is_started)
		return UINT64_MAX;
	bool is_time = config->rotation_timer && now >= runner->rotated_at + period;
	if (is_time ||
	    (config->rotation_size && output_totals(runner->output).bytes - runner->rotated_bytes >=
					      config->rotation_size)) {
		scoped_free char *path = NULL;
		struct error *err = runner_rotate(runner, &path);
		if (err)
			runner->warn(error_context(err, "a scheduled rotation failed"));
	}
	if (is_time)
		runner->rotated_at = now - (now - runner->rotated_at) % period;
	return config->rotation_timer ? runner->rotated_at + period : UINT64_MAX;
}

struct error *runner_clear(struct runner *runner)
{
	if (!runner->was_started)
		return NULL;
	struct error *err = end_chunk(runner, -1);
	for (size_t i = runner->engine_count; i-- > 0;) {
		struct engine *engine = runner->engines[i];
		engine->discarded_before -= engine_discarded(engine);
		if (engine->retired_at)
			runner_drop_engine(runner, i);
	}
	monitor_note_discards(runner);
	maps_clear(&runner->maps, &runner->config, runner->engines, runner->engine_count);
	runner->cleared = output_totals(runner->output);
	return err;
}

static bool has_rings(const struct engine *engine)
{
	return engine->session && !engine->is_map;
}

/* How much of each ring fits. */
static struct error *share_room(const struct runner *runner, uint64_t max_size, uint64_t *ret)
{
	uint64_t rings = 0, packet = 0;
	for (size_t i = 0; i < runner->engine_count; i++) {
		struct usage_of_rings usage = has_rings(runner->engines[i]) ?
						      session_measure(runner->engines[i]->session) :
						      (struct usage_of_rings){ 0 };
		rings += usage.ring_count;
		packet = MAX(packet, MIN(usage.ring_size / 4, PACKET_SIZE_MAX));
	}
	uint64_t overhead = MIN(SNAPSHOT_OVERHEAD, max_size / 4);
	*ret = UINT64_MAX;
	if (!max_size || !rings)
		return NULL;
	uint64_t share = (max_size - overhead) / rings;
	if (share < packet)
		return error_new("a snapshot of this session needs a --max-size of %s, or smaller "
				 "sub-buffers",
				 size_format(rings * packet + SNAPSHOT_OVERHEAD).text);
	// Rings are copied in whole packets. The output trims what turns out to be too much.
	*ret = share + packet;
	return NULL;
}

struct error *runner_snapshot(struct runner *runner, const struct snapshot_output *output,
			      char **ret)
{
	if (runner->config.path)
		return error_new("session '%s' writes all that it records, so it takes no "
				 "snapshots; create one with --snapshot",
				 runner->config.name);
	if (!output->path)
		return error_new("session '%s' has no output for snapshots; give a folder, or use "
				 "'weft snapshot add-output'",
				 runner->config.name);
	uint64_t size;
	struct error *err = check_was_started(runner);
	if (err || (err = share_room(runner, output->max_size, &size)))
		return err;
	scoped_free char *path = NULL;
	do {
		free(path);
		path = xasprintf("%s/%s-%s-%u", output->path,
				 output->name ? output->name : "snapshot",
				 date_format(DATE_IN_NAMES).text, runner->snapshots++);
	} while (lstat(path, &(struct stat){ 0 }) == 0);

	for (size_t i = 0; i < runner->engine_count; i++)
		if (has_rings(runner->engines[i]))
			session_copy_rings(runner->engines[i]->session, size);
	output_limit_snapshots(runner->output, output->max_size);
	output_open_part_at(runner->output, path);
	for (size_t i = 0; i < runner->engine_count; i++)
		if (has_rings(runner->engines[i]))
			session_write_copies(runner->engines[i]->session);
	output_close_part(runner->output, trace_clock_read());
	if (output_totals(runner->output).exceeds_limit)
		runner->warn(error_new("the snapshot is larger than --max-size, because its "
				       "metadata and names leave no room for events"));
	if (output_failure(runner->output))
		err = error_new("cannot write the snapshot: %s",
				output_failure(runner->output)->message);
	else
		*ret = take_ptr(&path);
	output_forgive(runner->output);
	return err;
}
