/* The hub's sessions, which notify it of the events that triggers are for. */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "control/notifyd/notifyd_state.h"

#define RING_SIZE MIB

static const struct retirement_limits retirement = { NS_PER_S, 2 };

static void take_hit(void *argument, size_t index, const struct event *event, struct text *line,
		     struct text *json)
{
	const struct trigger_recorder *trigger_recorder = argument;
	struct held_trigger *trigger = event->type ? notifyd_find(trigger_recorder->notifyd,
								  trigger_recorder->ids[index]) :
						     NULL;
	if (trigger) {
		action_queue_add(trigger_recorder->notifyd, trigger, event->time, line, json);
	} else if (!event->type) {
		trigger_recorder->notifyd->lost += event->lost;
		action_queue_notify(trigger_recorder->notifyd, NULL, line, json);
	}
}

static void trigger_recorder_destroy(struct trigger_recorder *trigger_recorder)
{
	if (trigger_recorder->instance.recorder) {
		replaceable_finish(&trigger_recorder->instance);
		dispatcher_finish(trigger_recorder->dispatcher, NULL);
	}
	dispatcher_destroy(trigger_recorder->dispatcher);
	recorder_destroy(trigger_recorder->instance.recorder);
	triggers_destroy(&trigger_recorder->triggers);
	recorder_plan_destroy(trigger_recorder->plan);
	free(trigger_recorder->ids);
	free(trigger_recorder);
}

static struct error *add_trigger(struct trigger_recorder *trigger_recorder,
				 const struct held_trigger *held)
{
	const struct trigger_config *config = &held->config;
	size_t count = trigger_recorder->triggers.count;
	*array_push(trigger_recorder->ids, count) = held->id;
	struct trigger *trigger =
		array_push(trigger_recorder->triggers.items, trigger_recorder->triggers.count);
	trigger->name = xstrdup(config->base.name);
	struct error *err = recorder_plan_add_rule(trigger_recorder->plan, &config->rule,
						   config->target.domains, NULL);
	for (size_t i = 0; i < config->base.captures.count && !err; i++)
		err = formulas_add(&trigger->captures, config->base.captures.items[i].text);
	return err;
}

static struct error *trigger_recorder_open(struct trigger_recorder *trigger_recorder,
					   const struct trigger_recorder *old)
{
	struct recorder_options *options = &trigger_recorder->plan->options;
	// Captures are worked out here, and so is which trigger an event is for.
	options->contexts.set |= triggers_contexts(&trigger_recorder->triggers) |
				 rules_contexts(&options->rules);
	options->buffer_size = RING_SIZE;

	struct reader *reader = options->output.reader;
	struct error *err =
		dispatcher_create(&(struct dispatcher_options){ &options->rules,
								&trigger_recorder->triggers,
								reader,
								{ reader, .stacks.reader = reader },
								.shows_hits = true,
								.on_hit = take_hit,
								.argument = trigger_recorder },
				  &trigger_recorder->dispatcher);
	if (err || (err = replaceable_open(&trigger_recorder->instance, options,
					   old ? &old->instance : NULL, daemon_warn)))
		return err;
	server_watch(&trigger_recorder->notifyd->daemon->server,
		     recorder_fd(trigger_recorder->instance.recorder));
	recorder_work(trigger_recorder->instance.recorder);

	return NULL;
}

static void drop_first(struct notifyd *notifyd)
{
	trigger_recorder_destroy(*notifyd->trigger_recorders);
	memmove(notifyd->trigger_recorders, notifyd->trigger_recorders + 1,
		--notifyd->trigger_recorder_count * sizeof(struct trigger_recorder *));
}

static void drop_expired(struct notifyd *notifyd)
{
	while (notifyd->trigger_recorder_count) {
		size_t later_retired = 0;
		for (size_t i = 1; i < notifyd->trigger_recorder_count; i++)
			later_retired += notifyd->trigger_recorders[i]->instance.retired_at != 0;
		if (replaceable_expiry(&notifyd->trigger_recorders[0]->instance, retirement,
				       later_retired) > clock_ns(CLOCK_MONOTONIC))
			return;
		drop_first(notifyd);
	}
}

struct error *trigger_recorders_renew(struct notifyd *notifyd)
{
	struct trigger_recorder
		*old = notifyd->trigger_recorder_count ?
			       notifyd->trigger_recorders[notifyd->trigger_recorder_count - 1] :
			       NULL,
		*trigger_recorder = xcalloc(1, sizeof(*trigger_recorder));
	old = old && !old->instance.retired_at ? old : NULL;
	*trigger_recorder = (struct trigger_recorder){ notifyd, .plan = recorder_plan_create(
									RECORDER_NOTIFIES) };
	struct error *err = NULL;
	for (const struct held_trigger *held = notifyd->triggers;
	     !err && held < notifyd->triggers + notifyd->trigger_count; held++)
		if (held->config.condition == CONDITION_EVENT &&
		    trigger_config_needs_notifyd(&held->config))
			err = add_trigger(trigger_recorder, held);
	bool is_same = old && trigger_recorder->ids &&
		       old->triggers.count == trigger_recorder->triggers.count &&
		       memcmp(old->ids, trigger_recorder->ids,
			      old->triggers.count * sizeof(*old->ids)) == 0;
	if (!err && !is_same &&
	    !(err = recorder_plan_resolve(trigger_recorder->plan, error_destroy)) &&
	    !recorder_plan_is_empty(trigger_recorder->plan))
		err = trigger_recorder_open(trigger_recorder, old);
	if (!err && !is_same)
		replaceable_take_over(&trigger_recorder->instance, old ? &old->instance : NULL,
				      true);
	if (trigger_recorder->instance.recorder)
		*array_push(notifyd->trigger_recorders, notifyd->trigger_recorder_count) =
			trigger_recorder;
	else
		trigger_recorder_destroy(trigger_recorder);
	drop_expired(notifyd);
	return err;
}

struct error *trigger_recorders_check(const struct trigger_config *trigger)
{
	if (trigger->condition != CONDITION_EVENT)
		return NULL;
	struct recorder_plan *plan = recorder_plan_create(RECORDER_NOTIFIES);
	struct rule_config rule = trigger->rule;
	rule.is_new = true;
	struct error *err = recorder_plan_add_rule(plan, &rule, trigger->target.domains, NULL);
	err = err ? err : recorder_plan_resolve(plan, daemon_warn);
	recorder_plan_destroy(plan);
	return err;
}

uint64_t trigger_recorders_work(struct notifyd *notifyd)
{
	drop_expired(notifyd);
	uint64_t next = UINT64_MAX;
	for (size_t i = 0; i < notifyd->trigger_recorder_count; i++) {
		struct trigger_recorder *trigger_recorder = notifyd->trigger_recorders[i];
		uint64_t drain = recorder_work(trigger_recorder->instance.recorder),
			 react = dispatcher_work(trigger_recorder->dispatcher,
						 trigger_recorder->instance.recorder, NULL);
		next = MIN(next, MIN(drain, react));
	}
	return next;
}

void trigger_recorders_destroy(struct notifyd *notifyd)
{
	while (notifyd->trigger_recorder_count)
		drop_first(notifyd);
	free(notifyd->trigger_recorders);
}
