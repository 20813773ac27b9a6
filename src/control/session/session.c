#include "control/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "record/common/recovery_manifest.h"
#include "record/common/timebase.h"

/* For a writer that had looked at the rules just before another engine took over. */
#define RETIREMENT (2 * NS_PER_S)
/* For one that has read the clock, and has yet to write. */
#define SETTLING (20 * NS_PER_MS)

/* For each channel, of those that keep events for snapshots, and again of those that are recent. */
enum { RETIRED_MAX = 4 };

struct change {
	struct channel *old; /* or NULL */
	struct channel *fresh;
	bool is_in_place;
	bool is_committed;
};

struct changes {
	struct change *items;
	size_t count;
};

static bool is_for(const struct channel *channel, enum domain domain, const char *name, bool is_map)
{
	return channel->domain == domain && channel->is_map == is_map &&
	       strcmp(channel->name, name) == 0;
}

struct channel *session_find_channel(const struct session *session, enum domain domain,
				     const char *name, bool is_map)
{
	for (size_t i = 0; i < session->channel_count; i++) {
		struct channel *channel = session->channels[i];
		if (!channel->instance.retired_at && is_for(channel, domain, name, is_map))
			return channel;
	}
	return NULL;
}

void session_drop_channel(struct session *session, size_t index)
{
	struct channel *channel = session->channels[index];
	memmove(&session->channels[index], &session->channels[index + 1],
		(--session->channel_count - index) * sizeof(struct channel *));
	channel_finish(channel);
	map_counts_absorb(&session->maps, &session->config, channel);
	channel_destroy(channel);
}

static bool keeps_events(const struct session *session, const struct channel *channel)
{
	if (!channel->instance.recorder || channel->is_map || session->config.path)
		return false;
	struct ring_usage usage = recorder_measure(channel->instance.recorder);
	return usage.fullest > 0 || usage.has_state;
}

/* Of its channel's later ones that are retired too, and keep events or do not. */
static size_t count_later(const struct session *session, size_t index, bool keeps)
{
	const struct channel *channel = session->channels[index];
	size_t count = 0;
	for (size_t i = index + 1; i < session->channel_count; i++) {
		const struct channel *later = session->channels[i];
		count += later->instance.retired_at &&
			 is_for(later, channel->domain, channel->name, channel->is_map) &&
			 keeps_events(session, later) == keeps;
	}
	return count;
}

static uint64_t drop_retired(struct session *session, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	for (size_t i = session->channel_count; i-- > 0;) {
		const struct channel *channel = session->channels[i];
		if (!channel->instance.retired_at)
			continue;
		bool keeps = keeps_events(session, channel);
		struct retirement_limits limits = { keeps ? UINT64_MAX : RETIREMENT, RETIRED_MAX };
		uint64_t end = replaceable_expiry(&channel->instance, limits,
						  count_later(session, i, keeps));
		if (end > now) {
			next = MIN(next, end);
			continue;
		}
		if (keeps)
			session->warn(error_new("snapshots no longer have the oldest events of "
						"channel '%s', since they reach back over only %d "
						"changes",
						channel->name, RETIRED_MAX));
		session_drop_channel(session, i);
	}
	return next;
}

static struct error *open_channel(struct session *session, struct channel *channel,
				  const struct channel *old)
{
	struct error *err = channel_open(channel, session->output, old, session->warn);
	if (!err && channel->instance.recorder)
		server_watch(session->server, recorder_fd(channel->instance.recorder));
	return err;
}

/* Takes the engine. */
static struct error *prepare_change(struct session *session, struct changes *changes,
				    struct channel *fresh, const struct session_config *config,
				    const struct trigger_configs *triggers)
{
	struct channel *old =
		session_find_channel(session, fresh->domain, fresh->name, fresh->is_map);
	if (old && old->signature.length == fresh->signature.length &&
	    memcmp(old->signature.data, fresh->signature.data, old->signature.length) == 0) {
		channel_destroy(fresh);
		return NULL;
	}
	struct change *change = array_push(changes->items, changes->count);
	*change = (struct change){ old, .fresh = fresh };
	struct error *err = channel_plan(fresh, config, triggers, session->warn);
	change->is_in_place =
		old && old->instance.recorder &&
		recorder_can_change_rules(old->instance.recorder, &fresh->plan->options);
	return err;
}

static bool should_run(const struct session *session, const struct channel *channel)
{
	return session->is_started && !channel->instance.retired_at &&
	       (channel->is_map ||
		!channel_config_find(&session->config, channel->domain, channel->name)
			 ->is_disabled);
}

static void commit_change(struct session *session, struct change *change)
{
	change->is_committed = true;
	struct channel *old = change->old, *fresh = change->fresh;
	*array_push(session->channels, session->channel_count) = fresh;
	if (change->is_in_place) {
		fresh->instance.recorder = take_ptr(&old->instance.recorder);
		fresh->instance.is_running = old->instance.is_running;
		fresh->discarded_before = old->discarded_before;
		recorder_change_rules(fresh->instance.recorder, &fresh->plan->options);
	} else if (old) {
		fresh->discarded_before = channel_discarded(old);
	}
	fresh->discarded_sampled = old ? old->discarded_sampled : 0;
	bool was_running = old && old->instance.is_running;
	replaceable_take_over(&fresh->instance, old ? &old->instance : NULL,
			      should_run(session, fresh));
	if (fresh->instance.is_running && !was_running)
		error_destroy(recorder_dump_state(fresh->instance.recorder));
}

static void run_channels(struct session *session)
{
	for (size_t i = 0; i < session->channel_count; i++)
		replaceable_set_running(&session->channels[i]->instance,
					should_run(session, session->channels[i]));
}

/*
 * All the new engines are opened before any takes over, so that a failure changes nothing. Only if
 * the board has no room for that do those so far go ahead, which frees their old ones' slots.
 */
static struct error *open_changes(struct session *session, struct changes *changes)
{
	struct error *err = NULL;
	for (struct change *change = changes->items;
	     !err && change < changes->items + changes->count; change++) {
		if (change->is_in_place ||
		    !(err = open_channel(session, change->fresh, change->old)) ||
		    err->code != EBUSY)
			continue;
		for (struct change *earlier = changes->items; earlier < change; earlier++)
			if (earlier->old && !earlier->is_committed)
				commit_change(session, earlier);
		error_destroy(err);
		err = open_channel(session, change->fresh, change->old);
	}
	return err;
}

static struct error *change_channels(struct session *session, struct session_config *config,
				     struct trigger_configs *triggers)
{
	struct changes changes = { 0 };
	struct error *err = session_config_check(config);
	for (size_t i = 0; i < config->channel_count && !err; i++)
		err = prepare_change(session, &changes,
				     channel_from_config(config, &config->channels[i]), config,
				     triggers);
	for (size_t i = 0; i < config->map_count && !err; i++)
		err = prepare_change(session, &changes,
				     channel_from_map_config(config, &config->maps[i], triggers),
				     config, triggers);
	if (!err && session->was_started)
		err = open_changes(session, &changes);
	if (!err) {
		struct session_config old_config = session->config;
		struct trigger_configs old_triggers = session->triggers;
		session->config = *config;
		session->triggers = *triggers;
		*config = old_config;
		*triggers = old_triggers;
	}
	for (struct change *change = changes.items; change < changes.items + changes.count;
	     change++) {
		if (change->is_committed)
			continue;
		if (err) {
			channel_finish(change->fresh);
			channel_destroy(change->fresh);
		} else {
			commit_change(session, change);
		}
	}
	free(changes.items);
	return err;
}

static struct error *reconcile(struct session *session, struct session_config *config,
			       struct trigger_configs *triggers)
{
	struct error *err = change_channels(session, config, triggers);
	// Any that went ahead is changed back.
	if (err && session->was_started)
		error_destroy(change_channels(session, &session->config, &session->triggers));
	run_channels(session);
	drop_retired(session, clock_ns(CLOCK_MONOTONIC));
	session->next_flush = session->next_sample = 0;
	return err;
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
		slots += rules_reach_applications(&channel->plan->options.rules);
		channel_destroy(channel);
	}
	if (!err && starts && !count)
		return error_new("it is to be started, and has no channel");
	if (!err && starts && slots > CONTROL_SLOTS)
		return error_new("it has more than %d channels and maps for applications",
				 CONTROL_SLOTS);
	return err;
}

struct error *session_apply(struct session *session, struct session_config *config)
{
	bool reschedules = config->rotation_timer != session->config.rotation_timer;
	struct error *err = reconcile(session, config, &session->triggers);
	session->rotated_at = reschedules && !err ? clock_ns(CLOCK_MONOTONIC) : session->rotated_at;
	return err;
}

struct error *session_reload_triggers(struct session *session)
{
	scoped(trigger_configs_destroy) struct trigger_configs triggers;
	struct error *err = trigger_configs_load(&triggers);
	if (!session->is_started || session->next_sample == UINT64_MAX)
		monitor_note_discards(session);
	return err ? err : reconcile(session, &session->config, &triggers);
}

/* As the kernel has it, outside any time namespace. */
static uint64_t trace_time(int64_t *ret_epoch_offset)
{
	uint64_t now = trace_clock_read();
	*ret_epoch_offset = (int64_t)(clock_ns(CLOCK_REALTIME) - now);
	return now;
}

static void tell_of_moved(const struct session *session)
{
	if (output_moved_aside(session->output))
		session->warn(error_new("the trace that was in '%s' is now in '%s'",
					session->config.path, output_moved_aside(session->output)));
}

static struct error *open_output(struct session *session)
{
	const struct session_config *config = &session->config;
	uid_t first = config->channel_count ? KERNEL_UID : geteuid();
	for (size_t i = 0; i < config->channel_count; i++)
		first = config->channels[i].domain == DOMAIN_APPLICATIONS ? geteuid() : first;
	int64_t epoch_offset;
	uint64_t now = trace_time(&epoch_offset);
	struct output_options options = { config->path ? OUTPUT_ARCHIVED : OUTPUT_SNAPSHOTS,
					  config->path, .name = config->name,
					  .is_live = config->mode == MODE_LIVE,
					  .observer = &manifest_observer };
	struct error *err = output_create(&options, first, &(struct contexts){ 0 }, now,
					  epoch_offset, &session->output);
	if (!err)
		tell_of_moved(session);
	session->chunk_began = date_format(DATE_WITH_ZONE);
	return err;
}

static struct error *renew_output(struct session *session)
{
	if (output_is_intact(session->output))
		return NULL;
	session_flush(session);
	struct error *err = output_renew(session->output, trace_clock_read());
	if (err)
		return err;
	tell_of_moved(session);
	session_begin_chunk(session);
	return NULL;
}

/* After a first start that failed. */
static void close_all(struct session *session)
{
	for (size_t i = 0; i < session->channel_count; i++)
		channel_close(session->channels[i]);
	if (session->output)
		output_discard(session->output);
	output_destroy(take_ptr(&session->output));
}

struct error *session_start(struct session *session)
{
	if (!session->channel_count)
		return error_new("session '%s' has no channel; add a rule with 'weft enable-event'",
				 session->config.name);
	struct error *err = session->output ? renew_output(session) : open_output(session);
	for (size_t i = 0; i < session->channel_count && !err; i++)
		err = session->channels[i]->instance.retired_at ?
			      NULL :
			      open_channel(session, session->channels[i], NULL);
	if (err || (err = output_account(session->output, false))) {
		if (!session->was_started)
			close_all(session);
		return err;
	}
	session->is_started = session->was_started = true;
	session->is_chunk_unused = session->has_reported_losses = false;
	session->rotated_at = clock_ns(CLOCK_MONOTONIC);
	session->next_sample = 0;
	output_pause(session->output, false);
	run_channels(session);
	if ((err = session_dump_state(session)))
		session->warn(err);
	return NULL;
}

void session_flush(struct session *session)
{
	for (size_t i = 0; i < session->channel_count; i++)
		if (session->channels[i]->instance.recorder)
			recorder_flush(session->channels[i]->instance.recorder);
}

static struct error *check_output(const struct session *session)
{
	const struct error *failure = output_failure(session->output);
	return !failure ? NULL :
			  error_new("the trace is not complete: %s; free some room, and rotate or "
				    "clear the session",
				    failure->message);
}

struct error *session_stop(struct session *session)
{
	session->is_started = false;
	run_channels(session);
	output_pause(session->output, true);
	session_flush(session);
	output_settle(session->output, 0);
	session->next_flush = 0;
	struct error *err = session->config.path ? check_output(session) : NULL;
	error_keep(&err, output_account(session->output, true));
	return err;
}

struct error *session_dump_state(struct session *session)
{
	struct error *err = session->is_started ? NULL :
						  error_new("session '%s' must be started first",
							    session->config.name);
	for (size_t i = 0; i < session->channel_count && !err; i++)
		err = session->channels[i]->instance.is_running ?
			      recorder_dump_state(session->channels[i]->instance.recorder) :
			      NULL;
	return err;
}

struct error *session_resample_clock(struct session *session)
{
	if (session->config.mode == MODE_LIVE)
		return error_new("a live session's readers have its metadata already, so that "
				 "cannot change");
	if (!session->is_started)
		return error_new("session '%s' must be started first", session->config.name);
	int64_t epoch_offset;
	trace_time(&epoch_offset);
	output_set_epoch(session->output, epoch_offset);
	return session->config.path ? check_output(session) : NULL;
}

struct totals session_totals(const struct session *session)
{
	return session->output ? totals_since(output_totals(session->output), &session->cleared) :
				 (struct totals){ 0 };
}

static void publish(struct session *session, uint64_t watermark)
{
	session->watermark = MAX(session->watermark, watermark);
	output_settle(session->output, session->watermark);
	scoped_fd int fd =
		openat(session->endpoint_fd, WATERMARK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	file_write(fd, &session->watermark, sizeof(session->watermark), 0);
}

/* For live readers, and for switch timers that are shorter than the engines' own. */
static uint64_t flush_in_time(struct session *session, uint64_t now)
{
	const struct session_config *config = &session->config;
	uint64_t period = config->mode == MODE_LIVE ? config->live_timer : UINT64_MAX;
	for (size_t i = 0; session->is_started && i < config->channel_count; i++)
		if (config->channels[i].attributes[CHANNEL_SWITCH_TIMER])
			period = MIN(period, config->channels[i].attributes[CHANNEL_SWITCH_TIMER]);
	if (period == UINT64_MAX || !session->output || !config->path)
		return UINT64_MAX;
	if (now < session->next_flush)
		return session->next_flush;
	uint64_t watermark = trace_clock_read() - SETTLING;
	session_flush(session);
	for (size_t i = 0; i < session->channel_count; i++)
		if (session->channels[i]->instance.recorder)
			watermark =
				MIN(watermark,
				    recorder_watermark(session->channels[i]->instance.recorder));
	if (config->mode == MODE_LIVE)
		publish(session, watermark);
	return session->next_flush =
		       clock_ns(CLOCK_MONOTONIC) + MAX(MIN(period, UINT32_MAX) * 1000, NS_PER_MS);
}

uint64_t session_work(struct session *session)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	// Before the buffers are drained, or they would always seem empty.
	uint64_t times[] = { monitor_sample(session, now), drop_retired(session, now), 0, 0 },
		 next = UINT64_MAX;
	for (size_t i = 0; i < session->channel_count; i++) {
		uint64_t own = session->channels[i]->instance.recorder ?
				       recorder_work(session->channels[i]->instance.recorder) :
				       UINT64_MAX;
		next = MIN(next, own);
	}
	times[2] = flush_in_time(session, now);
	times[3] = session_keep_schedule(session, now);
	for (size_t i = 0; i < COUNT_OF(times); i++)
		next = MIN(next, times[i]);
	return next;
}

static struct error *finish_output(struct session *session, char **ret_chunk)
{
	if (session->chunks && session_chunk_is_needless(session)) {
		output_discard(session->output);
		return NULL;
	}
	struct error *err = output_finish(session->output, trace_clock_read());
	if (output_failure(session->output))
		error_keep(&err, error_new("the trace is not complete: %s",
					   output_failure(session->output)->message));
	if (session->chunks)
		error_keep(&err, session_archive_last(session, ret_chunk));
	return err;
}

struct error *session_finish(struct session *session, char **ret_chunk)
{
	if (session->is_finished)
		return NULL;
	session->is_finished = true;
	if (session->output)
		output_mark_end(session->output);
	session->is_started = false;
	run_channels(session);
	while (session->channel_count)
		session_drop_channel(session, session->channel_count - 1);
	if (!session->output || !session->config.path)
		return NULL;
	struct error *err = finish_output(session, ret_chunk);
	// The next command may want the directory before this process has ended.
	output_release(session->output);
	return err;
}

void session_destroy(struct session *session)
{
	channels_await();
	free(session->channels);
	output_destroy(session->output);
	map_counts_destroy(&session->maps);
	map_destroy(&session->held, NULL);
	trigger_configs_destroy(&session->triggers);
	session_config_destroy(&session->config);
}
