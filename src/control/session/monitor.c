/* The conditions of triggers that are about a session itself. It tells the hub when one is met. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/escape.h"
#include "control/notifyd/notifyd.h"
#include "control/session/session.h"

static bool is_about(const struct trigger_config *trigger, const struct session *session)
{
	return trigger->condition > CONDITION_EVENT &&
	       strcmp(trigger->target.session, session->config.name) == 0;
}

/* The facts are pairs of a key and its value, which is JSON. */
static void tell(const struct session *session, const struct trigger_config *trigger,
		 const char *key, const char *value)
{
	scoped_text struct text session_json = { 0 };
	escape_json(&session_json, session->config.name, strlen(session->config.name));
	struct error *err = notifyd_tell((char *[]){ NOTIFYD_FIRE, trigger->base.name, "session",
						     (char *)text_string(&session_json),
						     (char *)key, (char *)value, NULL });
	if (err)
		session->warn(error_context(err, "trigger '%s' did not fire", trigger->base.name));
}

void monitor_rotation(struct session *session, enum condition condition, const char *path)
{
	scoped_text struct text value = { 0 };
	if (path)
		escape_json(&value, path, strlen(path));
	else
		text_unsigned(&value, session->chunks, 0);
	for (const struct trigger_config *trigger = session->triggers.items;
	     trigger < session->triggers.items + session->triggers.count; trigger++)
		if (trigger->condition == condition && is_about(trigger, session))
			tell(session, trigger, path ? "trace" : "chunk", text_string(&value));
}

/* Gives whether the condition holds, and the bytes that it is about. */
static bool sample(struct session *session, const struct trigger_config *trigger, uint64_t *ret)
{
	if (trigger->condition == CONDITION_CONSUMED)
		return (*ret = output_totals(session->output).bytes) >= trigger->threshold_size;
	enum domain domain = __builtin_ctz(trigger->target.domains);
	const struct channel_config *channel_config =
		channel_config_find(&session->config, domain, trigger->target.channel);
	const struct channel *channel =
		session_find_channel(session, domain, trigger->target.channel, false);
	if (!channel || !channel->instance.recorder ||
	    !channel_config->attributes[CHANNEL_MONITOR_TIMER])
		return false;
	// One that has overflowed since the last sample was full, however it is now.
	double share = channel_discarded(channel) > channel->discarded_sampled ?
			       1 :
			       recorder_measure(channel->instance.recorder).fullest,
	       size = (double)(channel_config_subbuffer_size(channel_config) *
			       channel_config_subbuffer_count(channel_config)),
	       threshold = trigger->threshold_ratio >= 0 ? trigger->threshold_ratio :
							   (double)trigger->threshold_size / size;
	*ret = (uint64_t)(share * size);
	return trigger->condition == CONDITION_USAGE_HIGH ? share >= threshold : share <= threshold;
}

void monitor_note_discards(struct session *session)
{
	for (size_t i = 0; i < session->channel_count; i++)
		session->channels[i]->discarded_sampled = channel_discarded(session->channels[i]);
}

uint64_t monitor_sample(struct session *session, uint64_t now)
{
	if (!session->is_started || now < session->next_sample)
		return session->is_started ? session->next_sample : UINT64_MAX;
	uint64_t period = UINT64_MAX;
	for (size_t i = 0; i < session->config.channel_count; i++)
		if (session->config.channels[i].attributes[CHANNEL_MONITOR_TIMER])
			period = MIN(period,
				     session->config.channels[i].attributes[CHANNEL_MONITOR_TIMER]);
	struct map held = { 0 };
	session->next_sample = UINT64_MAX;
	for (const struct trigger_config *trigger = session->triggers.items;
	     period != UINT64_MAX && trigger < session->triggers.items + session->triggers.count;
	     trigger++) {
		if (trigger->condition > CONDITION_CONSUMED || !is_about(trigger, session))
			continue;
		session->next_sample = now + MAX(MIN(period, UINT32_MAX) * 1000, NS_PER_MS);
		uint64_t bytes = 0, key = text_hash(trigger->base.name);
		if (!sample(session, trigger, &bytes))
			continue;
		map_put(&held, key, session);
		scoped_free char *value = xasprintf("%" PRIu64, bytes);
		if (!map_get(&session->held, key))
			tell(session, trigger, "bytes", value);
	}
	monitor_note_discards(session);
	map_destroy(&session->held, NULL);
	session->held = held;
	return session->next_sample;
}
