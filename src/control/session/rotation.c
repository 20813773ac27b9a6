#include "control/session/rotation.h"

#include <sys/param.h>

#include "control/api/error_code.h"
#include "control/session/monitor.h"
#include "record/common/timebase.h"

static void forget_events(const struct channel_set *channels)
{
	for (size_t i = 0; i < channels->count; i++)
		if (channels->items[i]->instance.recorder)
			recorder_clear(channels->items[i]->instance.recorder);
}

static uint64_t count_events(const struct channel_set *channels)
{
	struct totals totals = output_totals(channels->output);
	return totals.events + totals.all_lost;
}

/*
 * Returns whether the session has been stopped since the chunk began, and the chunk has no events.
 * A stopped session can still get events, from spans that were entered while it ran.
 */
static bool chunk_is_needless(struct rotation *rotation)
{
	if (!rotation->is_chunk_unused)
		return false;
	channel_set_flush(rotation->channels);
	return count_events(rotation->channels) == rotation->events_before_chunk;
}

void rotation_restart_timer(struct rotation *rotation)
{
	rotation->timer_base = clock_ns(CLOCK_MONOTONIC);
}

void rotation_note_start(struct rotation *rotation)
{
	if (!*rotation->chunk_began.text)
		rotation->chunk_began = date_format(DATE_WITH_ZONE);
	rotation->is_chunk_unused = false;
	rotation_restart_timer(rotation);
}

void rotation_note_new_chunk(struct rotation *rotation)
{
	const struct channel_set *channels = rotation->channels;
	forget_events(channels);
	rotation->chunk_began = date_format(DATE_WITH_ZONE);
	rotation->bytes_before_chunk = output_totals(channels->output).bytes;
	rotation->events_before_chunk = count_events(channels);
	rotation->is_chunk_unused = !channels->is_started;
}

/* Ends the open chunk, and moves it to the prepared archive or else deletes it. */
static struct error *end_chunk(struct rotation *rotation, bool archives)
{
	struct channel_set *channels = rotation->channels;
	if (channels->config->path)
		output_mark_end(channels->output);
	channel_set_flush(channels);
	// Recovery does not look in the archives, so the rings must learn what is on disk before
	// anything moves there.
	output_flush(channels->output, 0);
	forget_events(channels);
	struct error *err = channels->config->path ?
				    (archives ? output_archive_chunk : output_clear_chunk)(
					    channels->output, trace_clock_read()) :
				    NULL;
	rotation_note_new_chunk(rotation);
	error_keep_first(&err, output_set_complete(channels->output, !channels->is_started));
	return err;
}

struct error *rotation_discard_chunk(struct rotation *rotation)
{
	return end_chunk(rotation, false);
}

/* Moves the open chunk to the archives. Unless `is_last`, it also begins the next chunk. */
static struct error *archive_chunk(struct rotation *rotation, bool is_last, char **ret)
{
	const struct channel_set *channels = rotation->channels;
	scoped_free char *name = xasprintf("%s-%s-%u", rotation->chunk_began.text,
					   date_format(DATE_WITH_ZONE).text, rotation->archived);
	struct error *err = output_prepare_archive(channels->output, name);
	if (err)
		return err;
	monitor_report_rotation(channels, CONDITION_ROTATION_STARTS, rotation->archived, NULL);
	if ((err = is_last ? output_archive_chunk(channels->output, 0) : end_chunk(rotation, true)))
		return err;
	*ret = xasprintf("%s/" TRACE_ARCHIVES_DIRECTORY "/%s", channels->config->path, name);
	monitor_report_rotation(channels, CONDITION_ROTATION_FINISHES, rotation->archived++, *ret);
	return NULL;
}

struct error *rotation_rotate(struct rotation *rotation, char **ret)
{
	const struct channel_set *channels = rotation->channels;
	const char *session = channels->config->name;
	if (!channels->config->path)
		return control_error(
			CONTROL_WRONG_MODE,
			"session '%s' only takes snapshots, so it has nothing to rotate", session);
	if (!channels->output)
		return control_error(CONTROL_NEVER_STARTED, "session '%s' has never been started",
				     session);
	if (chunk_is_needless(rotation))
		return control_error(CONTROL_NOTHING_TO_ROTATE,
				     "session '%s' has been rotated or cleared since it stopped",
				     session);
	return archive_chunk(rotation, false, ret);
}

uint64_t rotation_work(struct rotation *rotation, uint64_t now)
{
	const struct channel_set *channels = rotation->channels;
	const struct session_config *config = channels->config;
	uint64_t period = MAX(MIN(config->rotation_timer, UINT64_MAX / 4000) * 1000, NS_PER_MS);
	if (!channels->is_started)
		return UINT64_MAX;
	bool is_time = config->rotation_timer && now >= rotation->timer_base + period;
	if (is_time || (config->rotation_size &&
			output_totals(channels->output).bytes - rotation->bytes_before_chunk >=
				config->rotation_size)) {
		scoped_free char *path = NULL;
		struct error *err = rotation_rotate(rotation, &path);
		if (err)
			channels->warn(error_context(err, "a scheduled rotation failed"));
	}
	if (is_time)
		rotation->timer_base = now - (now - rotation->timer_base) % period;
	return config->rotation_timer ? rotation->timer_base + period : UINT64_MAX;
}

struct error *rotation_finish(struct rotation *rotation, char **ret)
{
	struct output *output = rotation->channels->output;
	if (rotation->archived && chunk_is_needless(rotation)) {
		output_discard(output);
		return NULL;
	}
	struct error *err = output_finish(output, trace_clock_read());
	if (output_failure(output))
		error_keep_first(&err, error_new("the trace is not complete: %s",
						 output_failure(output)->message));
	if (rotation->archived)
		error_keep_first(&err, archive_chunk(rotation, true, ret));
	return err;
}
