#include "control/session/channel_set.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* How long a retired channel is drained, unless it holds events for snapshots. */
#define RETIREMENT (2 * NS_PER_S)

/* Each channel may have this many retired ones that hold events, and as many that do not. */
enum { RETIRED_MAX = 4 };

struct change {
	struct channel *old; /* NULL if the channel is new */
	struct channel *fresh;
	bool is_in_place; /* the old channel's recorder can go on, with the new rules */
	bool is_committed;
};

struct changes {
	struct change *items;
	size_t count;
};

static bool has_identity(const struct channel *channel, enum domain domain, const char *name,
			 bool is_map)
{
	return channel->domain == domain && channel->is_map == is_map &&
	       strcmp(channel->name, name) == 0;
}

struct channel *channel_set_find(const struct channel_set *set, enum domain domain,
				 const char *name, bool is_map)
{
	for (size_t i = 0; i < set->count; i++) {
		struct channel *channel = set->items[i];
		if (!channel->instance.retired_at && has_identity(channel, domain, name, is_map))
			return channel;
	}
	return NULL;
}

static void drop_channel(struct channel_set *set, size_t index)
{
	struct channel *channel = set->items[index];
	memmove(&set->items[index], &set->items[index + 1],
		(--set->count - index) * sizeof(struct channel *));
	channel_finish(channel);
	map_counts_absorb(&set->map_counts, set->config, channel);
	channel_destroy(channel);
}

/* Returns whether a snapshot would take anything from the channel's buffers. */
static bool keeps_events(const struct channel_set *set, const struct channel *channel)
{
	if (!channel->instance.recorder || channel->is_map || set->config->path)
		return false;
	struct ring_usage usage = recorder_ring_usage(channel->instance.recorder);
	return usage.fullest > 0 || usage.has_state_dump;
}

/* Counts the retired successors of the channel at `index` for which keeps_events() is `keeps`. */
static size_t count_later(const struct channel_set *set, size_t index, bool keeps)
{
	const struct channel *channel = set->items[index];
	size_t count = 0;
	for (size_t i = index + 1; i < set->count; i++) {
		const struct channel *later = set->items[i];
		count += later->instance.retired_at &&
			 has_identity(later, channel->domain, channel->name, channel->is_map) &&
			 keeps_events(set, later) == keeps;
	}
	return count;
}

uint64_t channel_set_drop_retired(struct channel_set *set, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	for (size_t i = set->count; i-- > 0;) {
		const struct channel *channel = set->items[i];
		if (!channel->instance.retired_at)
			continue;
		bool keeps = keeps_events(set, channel);
		struct retirement_limits limits = { keeps ? UINT64_MAX : RETIREMENT, RETIRED_MAX };
		uint64_t end =
			replaceable_expiry(&channel->instance, limits, count_later(set, i, keeps));
		if (end > now) {
			next = MIN(next, end);
			continue;
		}
		if (keeps)
			set->warn(error_new("snapshots no longer have the oldest events of channel "
					    "'%s', since they reach back over only %d changes",
					    channel->name, RETIRED_MAX));
		drop_channel(set, i);
	}
	return next;
}

static struct error *open_channel(struct channel_set *set, struct channel *channel,
				  const struct channel *old)
{
	struct error *err = channel_open(channel, set->output, old, set->warn);
	if (!err && channel->instance.recorder)
		server_watch(set->server, recorder_fd(channel->instance.recorder));
	return err;
}

/* Adds a change for `fresh`, unless the current channel records the same. Takes over `fresh`. */
static struct error *prepare_change(struct channel_set *set, struct changes *changes,
				    struct channel *fresh, const struct session_config *config,
				    const struct trigger_configs *triggers)
{
	struct channel *old = channel_set_find(set, fresh->domain, fresh->name, fresh->is_map);
	if (old && old->signature.length == fresh->signature.length &&
	    memcmp(old->signature.data, fresh->signature.data, old->signature.length) == 0) {
		channel_destroy(fresh);
		return NULL;
	}
	struct change *change = array_push(changes->items, changes->count);
	*change = (struct change){ old, .fresh = fresh };
	struct error *err = channel_plan(fresh, config, triggers, set->warn);
	change->is_in_place =
		old && old->instance.recorder &&
		recorder_can_change_rules(old->instance.recorder, &fresh->plan->options);
	return err;
}

static bool should_run(const struct channel_set *set, const struct channel *channel)
{
	return set->is_started && !channel->instance.retired_at &&
	       (channel->is_map ||
		!channel_config_find(set->config, channel->domain, channel->name)->is_disabled);
}

static void commit_change(struct channel_set *set, struct change *change)
{
	change->is_committed = true;
	struct channel *old = change->old, *fresh = change->fresh;
	*array_push(set->items, set->count) = fresh;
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
			      should_run(set, fresh));
	if (fresh->instance.is_running && !was_running)
		error_destroy(recorder_dump_state(fresh->instance.recorder));
}

/*
 * Opens all the new recorders before any takes over, so that a failure changes nothing. If the
 * control page has too few slots for that, the changes so far are committed early, which frees the
 * slots of the recorders that they replace.
 */
static struct error *open_changes(struct channel_set *set, struct changes *changes)
{
	struct error *err = NULL;
	for (struct change *change = changes->items;
	     !err && change < changes->items + changes->count; change++) {
		if (change->is_in_place || !(err = open_channel(set, change->fresh, change->old)) ||
		    err->code != EBUSY)
			continue;
		for (struct change *earlier = changes->items; earlier < change; earlier++)
			if (earlier->old && !earlier->is_committed)
				commit_change(set, earlier);
		error_destroy(err);
		err = open_channel(set, change->fresh, change->old);
	}
	return err;
}

static struct error *change_channels(struct channel_set *set, struct session_config *config,
				     struct trigger_configs *triggers)
{
	struct changes changes = { 0 };
	struct error *err = session_config_check(config);
	for (size_t i = 0; i < config->channel_count && !err; i++)
		err = prepare_change(set, &changes,
				     channel_from_config(config, &config->channels[i]), config,
				     triggers);
	for (size_t i = 0; i < config->map_count && !err; i++)
		err = prepare_change(set, &changes,
				     channel_from_map_config(config, &config->maps[i], triggers),
				     config, triggers);
	if (!err && set->output)
		err = open_changes(set, &changes);
	if (!err) {
		struct session_config old_config = *set->config;
		struct trigger_configs old_triggers = *set->triggers;
		*set->config = *config;
		*set->triggers = *triggers;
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
			commit_change(set, change);
		}
	}
	free(changes.items);
	return err;
}

struct error *channel_set_apply(struct channel_set *set, struct session_config *config,
				struct trigger_configs *triggers)
{
	struct error *err = change_channels(set, config, triggers);
	// This undoes any change that open_changes() committed early.
	if (err && set->output)
		error_destroy(change_channels(set, set->config, set->triggers));
	channel_set_run(set, set->is_started);
	channel_set_drop_retired(set, clock_ns(CLOCK_MONOTONIC));
	return err;
}

struct error *channel_set_open(struct channel_set *set)
{
	struct error *err = NULL;
	for (size_t i = 0; i < set->count && !err; i++)
		if (!set->items[i]->instance.retired_at)
			err = open_channel(set, set->items[i], NULL);
	return err;
}

void channel_set_run(struct channel_set *set, bool is_started)
{
	set->is_started = is_started;
	for (size_t i = 0; i < set->count; i++)
		replaceable_set_running(&set->items[i]->instance, should_run(set, set->items[i]));
}

void channel_set_flush(struct channel_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->items[i]->instance.recorder)
			recorder_flush(set->items[i]->instance.recorder);
}

void channel_set_clear(struct channel_set *set)
{
	for (size_t i = set->count; i-- > 0;) {
		struct channel *channel = set->items[i];
		channel->discarded_before -= channel_discarded(channel);
		if (channel->instance.retired_at)
			drop_channel(set, i);
	}
	map_counts_clear(&set->map_counts, set->config, set->items, set->count);
}

void channel_set_finish(struct channel_set *set)
{
	channel_set_run(set, false);
	while (set->count)
		drop_channel(set, set->count - 1);
}

void channel_set_destroy(struct channel_set *set)
{
	channels_await();
	free(set->items);
	output_destroy(set->output);
	map_counts_destroy(&set->map_counts);
}
