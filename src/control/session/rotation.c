/* A background session's chunks and snapshots. */
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "control/session/session.h"
#include "record/common/timebase.h"

/* Of a snapshot, for what is not its events. */
#define SNAPSHOT_OVERHEAD (32 * KIB)

static struct error *check_was_started(const struct session *session)
{
	return session->was_started ?
		       NULL :
		       error_new("session '%s' has never been started", session->config.name);
}

static char *name_chunk(const struct session *session)
{
	return xasprintf("%s-%s-%u", session->chunk_began.text, date_format(DATE_WITH_ZONE).text,
			 session->chunks);
}

static char *chunk_path(const struct session *session, const char *name)
{
	return xasprintf("%s/" TRACE_ARCHIVES_DIRECTORY "/%s", session->config.path, name);
}

static void forget_events(const struct session *session)
{
	for (size_t i = 0; i < session->channel_count; i++)
		if (session->channels[i]->instance.recorder)
			recorder_forget(session->channels[i]->instance.recorder);
}

static uint64_t count_events(const struct session *session)
{
	struct totals totals = output_totals(session->output);
	return totals.events + totals.all_lost;
}

bool session_chunk_is_needless(struct session *session)
{
	if (!session->is_chunk_unused)
		return false;
	session_flush(session);
	return count_events(session) == session->rotated_events;
}

void session_begin_chunk(struct session *session)
{
	forget_events(session);
	session->chunk_began = date_format(DATE_WITH_ZONE);
	session->rotated_bytes = output_totals(session->output).bytes;
	session->rotated_events = count_events(session);
	session->is_chunk_unused = !session->is_started;
}

/* With -1, the chunk is deleted. */
static struct error *end_chunk(struct session *session, int archive_fd)
{
	if (session->config.path)
		output_mark_end(session->output);
	session_flush(session);
	// Recovery does not look in the archives, so the rings must know before anything goes
	// there.
	output_settle(session->output, 0);
	forget_events(session);
	struct error *err = session->config.path ? output_archive(session->output, archive_fd,
								  trace_clock_read()) :
						   NULL;
	session_begin_chunk(session);
	error_keep(&err, output_account(session->output, !session->is_started));
	return err;
}

struct error *session_rotate(struct session *session, char **ret)
{
	if (!session->config.path)
		return error_new("session '%s' only takes snapshots, so it has nothing to rotate",
				 session->config.name);
	if (session_chunk_is_needless(session))
		return error_new("session '%s' has been rotated or cleared since it stopped",
				 session->config.name);
	scoped_free char *name = name_chunk(session);
	scoped_fd int fd = -1;
	struct error *err = check_was_started(session);
	if (err || (err = output_make_archive(session->output, name, &fd)))
		return err;
	monitor_rotation(session, CONDITION_ROTATION_STARTS, NULL);
	if ((err = end_chunk(session, fd)))
		return err;
	monitor_rotation(session, CONDITION_ROTATION_FINISHES, *ret = chunk_path(session, name));
	session->chunks++;
	return NULL;
}

struct error *session_archive_last(struct session *session, char **ret)
{
	scoped_free char *name = name_chunk(session);
	scoped_fd int fd = -1;
	struct error *err = output_make_archive(session->output, name, &fd);
	if (err)
		return err;
	monitor_rotation(session, CONDITION_ROTATION_STARTS, NULL);
	if (!(err = output_archive_last(session->output, fd)))
		monitor_rotation(session, CONDITION_ROTATION_FINISHES,
				 *ret = chunk_path(session, name));
	return err;
}

uint64_t session_keep_schedule(struct session *session, uint64_t now)
{
	const struct session_config *config = &session->config;
	uint64_t period = MAX(MIN(config->rotation_timer, UINT64_MAX / 4000) * 1000, NS_PER_MS);
	if (!session->is_started)
		return UINT64_MAX;
	bool is_time = config->rotation_timer && now >= session->rotated_at + period;
	if (is_time || (config->rotation_size &&
			output_totals(session->output).bytes - session->rotated_bytes >=
				config->rotation_size)) {
		scoped_free char *path = NULL;
		struct error *err = session_rotate(session, &path);
		if (err)
			session->warn(error_context(err, "a scheduled rotation failed"));
	}
	if (is_time)
		session->rotated_at = now - (now - session->rotated_at) % period;
	return config->rotation_timer ? session->rotated_at + period : UINT64_MAX;
}

struct error *session_clear(struct session *session)
{
	if (!session->was_started)
		return NULL;
	struct error *err = end_chunk(session, -1);
	for (size_t i = session->channel_count; i-- > 0;) {
		struct channel *channel = session->channels[i];
		channel->discarded_before -= channel_discarded(channel);
		if (channel->instance.retired_at)
			session_drop_channel(session, i);
	}
	monitor_note_discards(session);
	map_counts_clear(&session->maps, &session->config, session->channels,
			 session->channel_count);
	session->cleared = output_totals(session->output);
	return err;
}

static bool has_rings(const struct channel *channel)
{
	return channel->instance.recorder && !channel->is_map;
}

/* How much of each ring fits. */
static struct error *share_room(const struct session *session, uint64_t max_size, uint64_t *ret)
{
	uint64_t rings = 0, packet = 0;
	for (size_t i = 0; i < session->channel_count; i++) {
		struct ring_usage usage =
			has_rings(session->channels[i]) ?
				recorder_measure(session->channels[i]->instance.recorder) :
				(struct ring_usage){ 0 };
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

struct error *session_snapshot(struct session *session, const struct snapshot_output *output,
			       char **ret)
{
	if (session->config.path)
		return error_new("session '%s' writes all that it records, so it takes no "
				 "snapshots; create one with --snapshot",
				 session->config.name);
	if (!output->path)
		return error_new("session '%s' has no output for snapshots; give a directory, or "
				 "use "
				 "'weft snapshot add-output'",
				 session->config.name);
	uint64_t size;
	struct error *err = check_was_started(session);
	if (err || (err = share_room(session, output->max_size, &size)))
		return err;
	scoped_free char *path = NULL;
	do {
		free(path);
		path = xasprintf("%s/%s-%s-%u", output->path,
				 output->name ? output->name : "snapshot",
				 date_format(DATE_IN_NAMES).text, session->snapshots++);
	} while (lstat(path, &(struct stat){ 0 }) == 0);

	for (size_t i = 0; i < session->channel_count; i++)
		if (has_rings(session->channels[i]))
			recorder_copy_rings(session->channels[i]->instance.recorder, size);
	output_limit_snapshots(session->output, output->max_size);
	output_open_part_at(session->output, path);
	for (size_t i = 0; i < session->channel_count; i++)
		if (has_rings(session->channels[i]))
			recorder_write_copies(session->channels[i]->instance.recorder);
	output_close_part(session->output, trace_clock_read());
	if (output_totals(session->output).exceeds_limit)
		session->warn(error_new("the snapshot is larger than --max-size, because its "
					"metadata and names leave no room for events"));
	if (output_failure(session->output))
		err = error_new("cannot write the snapshot: %s",
				output_failure(session->output)->message);
	else
		*ret = take_ptr(&path);
	output_forgive(session->output);
	return err;
}
