/* The conditions of triggers that are about a session itself. It tells the hub when one is met. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/escape.h"
#include "control/notifyd/notifyd.h"
#include "control/session/session.h"

static bool is_about(const struct trigger_config *trigger, const struct runner *runner)
{
	return trigger->condition > CONDITION_EVENT &&
	       strcmp(trigger->subject.session, runner->config.name) == 0;
}

/* The facts are pairs of a key and its value, which is JSON. */
static void tell(const struct runner *runner, const struct trigger_config *trigger, const char *key,
		 const char *value)
{
	scoped_text struct text session = { 0 };
	escape_json(&session, runner->config.name, strlen(runner->config.name));
	struct error *err = hub_tell((char *[]){ HUB_FIRE, trigger->name, "session",
						 (char *)text_string(&session), (char *)key,
						 (char *)value, NULL });
	if (err)
		runner->warn(error_context(err, "trigger '%s' did not fire", trigger->name));
}

void monitor_rotation(struct runner *runner, enum condition condition, const char *path)
{
	scoped_text struct text value = { 0 };
	if (path)
		escape_json(&value, path, strlen(path));
	else
		text_unsigned(&value, runner->chunks, 0);
	for (const struct trigger_config *trigger = runner->triggers.items;
	     trigger < runner->triggers.items + runner->triggers.count; trigger++)
		if (trigger->condition == condition && is_about(trigger, runner))
			tell(runner, trigger, path ? "trace" : "chunk", text_string(&value));
}

/* Gives whether the condition holds, and the bytes that it is about. */
static bool sample(struct runner *runner, const struct trigger_config *trigger, uint64_t *ret)
{
	if (trigger->condition == CONDITION_CONSUMED)
		return (*ret = output_totals(runner->output).bytes) >= trigger->threshold_size;
	enum domain domain = __builtin_ctz(trigger->subject.domains);
	const struct channel_config *channel =
		channel_find(&runner->config, domain, trigger->subject.channel);
	const struct engine *engine =
		runner_engine(runner, domain, trigger->subject.channel, false);
	if (!engine || !engine->session || !channel->numbers[CHANNEL_MONITOR_TIMER])
		return false;
	// One that has overflowed since the last sample was full, however it is now.
	double share = engine_discarded(engine) > engine->discarded_sampled ?
			       1 :
			       session_measure(engine->session).fullest,
	       size = (double)(channel_subbuffer_size(channel) * channel_subbuffer_count(channel)),
	       threshold = trigger->threshold_ratio >= 0 ? trigger->threshold_ratio :
							   (double)trigger->threshold_size / size;
	*ret = (uint64_t)(share * size);
	return trigger->condition == CONDITION_USAGE_HIGH ? share >= threshold : share <= threshold;
}

void monitor_note_discards(struct runner *runner)
{
	for (size_t i = 0; i < runner->engine_count; i++)
		runner->engines[i]->discarded_sampled = engine_discarded(runner->engines[i]);
}

uint64_t monitor_sample(struct runner *runner, uint64_t now)
{
	if (!runner->is_started || now < runner->next_sample)
		return runner->is_started ? runner->next_sample : UINT64_MAX;
	uint64_t period = UINT64_MAX;
	for (size_t i = 0; i < runner->config.channel_count; i++)
		if (runner->config.channels[i].numbers[CHANNEL_MONITOR_TIMER])
			period = MIN(period,
				     runner->config.channels[i].numbers[CHANNEL_MONITOR_TIMER]);
	struct map held = { 0 };
	runner->next_sample = UINT64_MAX;
	for (const struct trigger_config *trigger = runner->triggers.items;
	     period != UINT64_MAX && trigger < runner->triggers.items + runner->triggers.count;
	     trigger++) {
		if (trigger->condition > CONDITION_CONSUMED || !is_about(trigger, runner))
			continue;
		runner->next_sample = now + MAX(MIN(period, UINT32_MAX) * 1000, NS_PER_MS);
		uint64_t bytes = 0, key = text_hash(trigger->name);
		if (!sample(runner, trigger, &bytes))
			continue;
		map_put(&held, key, runner);
		scoped_free char *value = xasprintf("%" PRIu64, bytes);
		if (!map_get(&runner->held, key))
			tell(runner, trigger, "bytes", value);
	}
	monitor_note_discards(runner);
	map_destroy(&runner->held, NULL);
	runner->held = held;
	return runner->next_sample;
}
