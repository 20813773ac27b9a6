#include "control/session/monitor.h"

#include <sys/param.h>

#include "control/api/call.h"

static bool observes(const struct trigger_config *trigger, const struct channel_set *channels)
{
	return trigger->condition > CONDITION_EVENT &&
	       strcmp(trigger->target.session, channels->config->name) == 0;
}

static void report(const struct channel_set *channels, const struct trigger_config *trigger,
		   uint64_t amount, const char *path)
{
	const struct control_request request = {
		REQUEST_REPORT_CONDITION,
		.is_unattended = true,
		.report = { trigger->base.name, channels->config->name, amount, (char *)path },
	};
	// The reply is not awaited, so that a stalled daemon cannot keep the session from draining.
	scoped(control_call_destroy) struct control_call call;
	struct error *err = control_call_begin(&call, NOTIFYD_ENDPOINT, &request);
	if (err)
		channels->warn(error_context(err, "trigger '%s' did not fire", trigger->base.name));
}

void monitor_report_rotation(const struct channel_set *channels, enum condition condition,
			     unsigned chunk, const char *path)
{
	for (size_t i = 0; i < channels->triggers->count; i++) {
		const struct trigger_config *trigger = &channels->triggers->items[i];
		if (trigger->condition == condition && observes(trigger, channels))
			report(channels, trigger, chunk, path);
	}
}

/* Returns whether a trigger's condition is true. `*ret` is the measured size, in bytes. */
static bool sample(struct channel_set *channels, const struct trigger_config *trigger,
		   uint64_t *ret)
{
	if (trigger->condition == CONDITION_CONSUMED)
		return (*ret = output_totals(channels->output).bytes) >= trigger->threshold_size;
	enum domain domain = __builtin_ctz(trigger->target.domains);
	const struct channel_config *channel_config =
		channel_config_find(channels->config, domain, trigger->target.channel);
	const struct channel *channel =
		channel_set_find(channels, domain, trigger->target.channel, false);
	if (!channel || !channel->instance.recorder ||
	    !channel_config->attributes[CHANNEL_MONITOR_TIMER])
		return false;
	// A buffer that has overflowed since the last sample counts as full, even if it is empty.
	double share = channel_discarded(channel) > channel->discarded_sampled ?
			       1 :
			       recorder_ring_usage(channel->instance.recorder).fullest,
	       size = (double)(channel_config_subbuffer_size(channel_config) *
			       channel_config_subbuffer_count(channel_config)),
	       threshold = trigger->threshold_ratio >= 0 ? trigger->threshold_ratio :
							   (double)trigger->threshold_size / size;
	*ret = (uint64_t)(share * size);
	return trigger->condition == CONDITION_USAGE_HIGH ? share >= threshold : share <= threshold;
}

void monitor_ignore_past_discards(struct monitor *monitor)
{
	const struct channel_set *channels = monitor->channels;
	for (size_t i = 0; i < channels->count; i++)
		channels->items[i]->discarded_sampled = channel_discarded(channels->items[i]);
}

uint64_t monitor_sample(struct monitor *monitor, uint64_t now)
{
	struct channel_set *channels = monitor->channels;
	if (!channels->is_started || now < monitor->next_sample)
		return channels->is_started ? monitor->next_sample : UINT64_MAX;
	uint64_t period = session_config_shortest_timer(channels->config, CHANNEL_MONITOR_TIMER);
	struct string_map true_conditions = { 0 };
	monitor->next_sample = UINT64_MAX;
	for (size_t i = 0; period != UINT64_MAX && i < channels->triggers->count; i++) {
		const struct trigger_config *trigger = &channels->triggers->items[i];
		if (trigger->condition > CONDITION_CONSUMED || !observes(trigger, channels))
			continue;
		monitor->next_sample = now + MAX(MIN(period, UINT32_MAX) * 1000, NS_PER_MS);
		uint64_t bytes = 0;
		if (!sample(channels, trigger, &bytes))
			continue;
		string_map_put(&true_conditions, string_key(trigger->base.name), monitor);
		if (!string_map_get(&monitor->true_conditions, string_key(trigger->base.name)))
			report(channels, trigger, bytes, NULL);
	}
	monitor_ignore_past_discards(monitor);
	string_map_destroy(&monitor->true_conditions, NULL);
	monitor->true_conditions = true_conditions;
	return monitor->next_sample;
}

void monitor_sample_soon(struct monitor *monitor)
{
	monitor->next_sample = 0;
}

bool monitor_is_active(const struct monitor *monitor)
{
	return monitor->channels->is_started && monitor->next_sample != UINT64_MAX;
}

void monitor_destroy(struct monitor *monitor)
{
	string_map_destroy(&monitor->true_conditions, NULL);
}
