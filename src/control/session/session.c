#include "control/session/session.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "control/api/error_code.h"
#include "control/config/trigger_store.h"
#include "control/ipc/endpoint.h"
#include "record/common/recovery_manifest.h"
#include "record/common/timebase.h"

/* The watermark lags by this much, for a writer that has read the clock but not yet written. */
#define WRITER_DELAY (20 * NS_PER_MS)

void session_init(struct session *session, struct server *server, int endpoint_fd,
		  warning_handler *warn)
{
	*session = (struct session){
		.channels = { server, warn, &session->config, .triggers = &session->triggers },
		.monitor = { .channels = &session->channels },
		.rotation = { .channels = &session->channels },
		.endpoint_fd = endpoint_fd,
	};
}

struct error *session_check(const struct session_config *config, bool starts)
{
	scoped(trigger_configs_destroy) struct trigger_configs triggers;
	struct error *err = trigger_configs_load(&triggers);
	size_t count = config->channel_count + config->map_count, slots = 0;
	for (size_t i = 0; i < count && !err; i++) {
		struct channel *channel =
			i < config->channel_count ?
				channel_from_config(config, &config->channels[i]) :
				channel_from_map_config(config,
							&config->maps[i - config->channel_count],
							&triggers);
		err = channel_plan(channel, config, &triggers, error_destroy);
		slots += rules_trace_applications(&channel->plan->options.rules);
		channel_destroy(channel);
	}
	if (!err && starts && !count)
		return error_new("the session is to be started, but has no channel");
	if (!err && starts && slots > CONTROL_SLOTS)
		return error_new("the session has more than %d channels and maps for applications",
				 CONTROL_SLOTS);
	return err;
}

static struct error *reconfigure(struct session *session, struct session_config *config,
				 struct trigger_configs *triggers)
{
	session->next_flush = 0;
	monitor_sample_soon(&session->monitor);
	return channel_set_apply(&session->channels, config, triggers);
}

struct error *session_apply(struct session *session, struct session_config *config)
{
	bool reschedules = config->rotation_timer != session->config.rotation_timer;
	struct error *err = reconfigure(session, config, &session->triggers);
	if (reschedules && !err)
		rotation_restart_timer(&session->rotation);
	return err;
}

struct error *session_reload_triggers(struct session *session)
{
	scoped(trigger_configs_destroy) struct trigger_configs triggers;
	struct error *err = trigger_configs_load(&triggers);
	if (!monitor_is_active(&session->monitor))
		monitor_ignore_past_discards(&session->monitor);
	return err ? err : reconfigure(session, &session->config, &triggers);
}

/*
 * Returns the trace clock's time, as the kernel has it outside any time namespace.
 * `*ret_epoch_offset` is what must be added to that to get nanoseconds since 1970.
 */
static uint64_t trace_time(int64_t *ret_epoch_offset)
{
	uint64_t now = trace_clock_read();
	*ret_epoch_offset = (int64_t)(clock_ns(CLOCK_REALTIME) - now);
	return now;
}

static void warn_if_moved_aside(const struct session *session)
{
	if (output_moved_aside(session->channels.output))
		session->channels.warn(error_new("the trace that was in '%s' is now in '%s'",
						 session->config.path,
						 output_moved_aside(session->channels.output)));
}

static struct error *open_output(struct session *session)
{
	const struct session_config *config = &session->config;
	uid_t first_trace_owner = config->channel_count ? KERNEL_UID : geteuid();
	for (size_t i = 0; i < config->channel_count; i++)
		first_trace_owner = config->channels[i].domain == DOMAIN_APPLICATIONS ?
					    geteuid() :
					    first_trace_owner;
	int64_t epoch_offset;
	uint64_t now = trace_time(&epoch_offset);
	struct output_options options = { config->path ? OUTPUT_ARCHIVED : OUTPUT_SNAPSHOTS,
					  config->path, .name = config->name,
					  .is_live = config->mode == MODE_LIVE,
					  .observer = &manifest_observer };
	struct error *err = output_create(&options, first_trace_owner, &(struct contexts){ 0 }, now,
					  epoch_offset, &session->channels.output);
	if (!err)
		warn_if_moved_aside(session);
	return err;
}

/* Begins a new trace if somebody has moved or removed the session's trace while it was stopped. */
static struct error *renew_output(struct session *session)
{
	if (output_is_intact(session->channels.output))
		return NULL;
	channel_set_flush(&session->channels);
	struct error *err = output_renew(session->channels.output, trace_clock_read());
	if (err)
		return err;
	warn_if_moved_aside(session);
	rotation_note_new_chunk(&session->rotation);
	return NULL;
}

/* Undoes a first start that failed, so that the session holds no buffers and leaves no files. */
static void close_all(struct session *session)
{
	for (size_t i = 0; i < session->channels.count; i++)
		channel_close(session->channels.items[i]);
	if (session->channels.output)
		output_discard(session->channels.output);
	output_destroy(take_ptr(&session->channels.output));
}

struct error *session_start(struct session *session)
{
	struct channel_set *channels = &session->channels;
	if (channels->is_started)
		return control_error(CONTROL_ALREADY_STARTED,
				     "Tracing already started for session %s",
				     session->config.name);
	if (!channels->count)
		return control_error(
			CONTROL_NO_CHANNEL,
			"session '%s' has no channel; add a rule with 'weft enable-event'",
			session->config.name);
	bool is_first = !channels->output;
	struct error *err = is_first ? open_output(session) : renew_output(session);
	if (err || (err = channel_set_open(channels)) ||
	    (err = output_set_complete(channels->output, false))) {
		if (is_first)
			close_all(session);
		return err;
	}
	session->has_reported_losses = false;
	rotation_note_start(&session->rotation);
	monitor_sample_soon(&session->monitor);
	output_pause(channels->output, false);
	channel_set_run(channels, true);
	if ((err = session_dump_state(session)))
		channels->warn(err);
	return NULL;
}

static struct error *check_output(const struct session *session)
{
	const struct error *failure = output_failure(session->channels.output);
	return !failure ? NULL :
			  error_new("the trace is not complete: %s; free some room, and rotate or "
				    "clear the session",
				    failure->message);
}

struct error *session_stop(struct session *session)
{
	channel_set_run(&session->channels, false);
	output_pause(session->channels.output, true);
	channel_set_flush(&session->channels);
	output_flush(session->channels.output, 0);
	session->next_flush = 0;
	struct error *err = session->config.path ? check_output(session) : NULL;
	error_keep_first(&err, output_set_complete(session->channels.output, true));
	return err;
}

struct error *session_clear(struct session *session)
{
	if (!session->channels.output)
		return NULL;
	struct error *err = rotation_discard_chunk(&session->rotation);
	channel_set_clear(&session->channels);
	monitor_ignore_past_discards(&session->monitor);
	session->cleared = output_totals(session->channels.output);
	return err;
}

static struct error *check_started(const struct session *session)
{
	if (session->channels.is_started)
		return NULL;
	return control_error(CONTROL_NOT_STARTED, "session '%s' must be started first",
			     session->config.name);
}

struct error *session_dump_state(struct session *session)
{
	struct error *err = check_started(session);
	for (size_t i = 0; i < session->channels.count && !err; i++)
		err = session->channels.items[i]->instance.is_running ?
			      recorder_dump_state(session->channels.items[i]->instance.recorder) :
			      NULL;
	return err;
}

struct error *session_resample_clock(struct session *session)
{
	if (session->config.mode == MODE_LIVE)
		return control_error(CONTROL_WRONG_MODE, "a live session's readers have its "
							 "metadata already, so that cannot change");
	struct error *err = check_started(session);
	if (err)
		return err;
	int64_t epoch_offset;
	trace_time(&epoch_offset);
	output_set_epoch(session->channels.output, epoch_offset);
	return session->config.path ? check_output(session) : NULL;
}

struct totals session_totals(const struct session *session)
{
	return session->channels.output ?
		       totals_since(output_totals(session->channels.output), &session->cleared) :
		       (struct totals){ 0 };
}

static void publish_watermark(struct session *session, uint64_t watermark)
{
	session->watermark = MAX(session->watermark, watermark);
	output_flush(session->channels.output, session->watermark);
	scoped_fd int fd =
		openat(session->endpoint_fd, WATERMARK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	file_write(fd, &session->watermark, sizeof(session->watermark), 0);
}

/*
 * Flushes for live readers, and for switch timers that are shorter than the recorders' own period.
 * Returns when the next flush is due.
 */
static uint64_t flush_if_due(struct session *session, uint64_t now)
{
	const struct session_config *config = &session->config;
	uint64_t period = session->channels.is_started ?
				  session_config_shortest_timer(config, CHANNEL_SWITCH_TIMER) :
				  UINT64_MAX;
	if (config->mode == MODE_LIVE)
		period = MIN(period, config->live_timer);
	if (period == UINT64_MAX || !session->channels.output || !config->path)
		return UINT64_MAX;
	if (now < session->next_flush)
		return session->next_flush;
	uint64_t watermark = trace_clock_read() - WRITER_DELAY;
	channel_set_flush(&session->channels);
	for (size_t i = 0; i < session->channels.count; i++)
		if (session->channels.items[i]->instance.recorder)
			watermark = MIN(
				watermark,
				recorder_watermark(session->channels.items[i]->instance.recorder));
	if (config->mode == MODE_LIVE)
		publish_watermark(session, watermark);
	return session->next_flush =
		       clock_ns(CLOCK_MONOTONIC) + MAX(MIN(period, UINT32_MAX) * 1000, NS_PER_MS);
}

uint64_t session_work(struct session *session)
{
	struct channel_set *channels = &session->channels;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	// The monitor goes first, since a recorder's work resets how full its buffers have been.
	uint64_t next = monitor_sample(&session->monitor, now);
	uint64_t next_drop = channel_set_drop_retired(channels, now);
	for (size_t i = 0; i < channels->count; i++) {
		struct recorder *recorder = channels->items[i]->instance.recorder;
		uint64_t next_drain = recorder ? recorder_work(recorder) : UINT64_MAX;
		next = MIN(next, next_drain);
	}
	uint64_t next_flush = flush_if_due(session, now);
	uint64_t next_rotation = rotation_work(&session->rotation, now);
	return MIN(MIN(next, next_drop), MIN(next_flush, next_rotation));
}

struct error *session_finish(struct session *session, char **ret_chunk)
{
	if (session->is_finished)
		return NULL;
	session->is_finished = true;
	struct output *output = session->channels.output;
	if (output)
		output_mark_end(output);
	channel_set_finish(&session->channels);
	if (!output || !session->config.path)
		return NULL;
	struct error *err = rotation_finish(&session->rotation, ret_chunk);
	// The next command may want the directory before this process has ended.
	output_unlock(output);
	return err;
}

void session_destroy(struct session *session)
{
	channel_set_destroy(&session->channels);
	monitor_destroy(&session->monitor);
	trigger_configs_destroy(&session->triggers);
	session_config_destroy(&session->config);
}
