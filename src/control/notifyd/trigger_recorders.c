#include "control/notifyd/trigger_recorders.h"

#include <stdlib.h>
#include <sys/param.h>

#include "control/config/recorder_plan.h"
#include "record/replacement.h"
#include "trigger/dispatcher.h"

#define RING_SIZE MIB

static const struct retirement_limits retirement = { .duration = NS_PER_S, .count = 2 };

/* A notifying recorder for the triggers that existed when it was made. */
struct trigger_recorder {
	struct trigger_recorders *owner;
	struct recorder_plan *plan;
	struct replaceable_recorder instance;
	/* Copies of the triggers' names and captures, since the table's may be removed first. */
	struct triggers triggers;
	uint64_t *ids; /* the table's id for each of `triggers` */
	struct dispatcher *dispatcher;
};

static void take_hit(void *argument, size_t index, const struct event *event, struct text *line,
		     struct text *json)
{
	const struct trigger_recorder *item = argument;
	struct action_queue *queue = item->owner->queue;
	const struct notification notification = { *line, *json };
	if (!event->type) {
		item->owner->lost += event->lost;
		subscribers_notify(queue->subscribers, NULL, &notification);
		return;
	}
	struct trigger_entry *trigger = trigger_table_find_id(queue->triggers, item->ids[index]);
	if (trigger)
		action_queue_add(queue, trigger, event->time, &notification);
}

static void destroy_recorder(struct trigger_recorder *item)
{
	replaceable_finish(&item->instance);
	if (item->instance.recorder)
		dispatcher_finish(item->dispatcher, NULL);
	dispatcher_destroy(item->dispatcher);
	recorder_destroy(item->instance.recorder);
	triggers_destroy(&item->triggers);
	recorder_plan_destroy(item->plan);
	free(item->ids);
	free(item);
}

static struct error *add_trigger(struct trigger_recorder *item, const struct trigger_entry *entry)
{
	const struct trigger_config *config = &entry->config;
	size_t count = item->triggers.count;
	*array_push(item->ids, count) = entry->id;
	struct trigger *trigger = array_push(item->triggers.items, item->triggers.count);
	trigger->name = xstrdup(config->base.name);
	struct error *err =
		recorder_plan_add_rule(item->plan, &config->rule, config->target.domains, NULL);
	for (size_t i = 0; i < config->base.captures.count && !err; i++)
		err = trigger_add_capture(trigger, config->base.captures.items[i].text);
	return err;
}

/* Creates the recorder, paused, unless the triggers select nothing that can be traced. */
static struct error *open_recorder(struct trigger_recorder *item,
				   const struct replaceable_recorder *predecessor)
{
	struct error *err = recorder_plan_resolve(item->plan, error_destroy);
	if (err || recorder_plan_is_empty(item->plan))
		return err;
	struct recorder_options *options = &item->plan->options;
	// Events must carry the contexts that the dispatcher's captures and filters use.
	options->contexts.set |= triggers_contexts(&item->triggers) |
				 rules_used_contexts(&options->rules);
	options->buffer_size = RING_SIZE;
	struct reader *reader = options->output.reader;
	const struct dispatcher_options dispatching = {
		&options->rules,
		&item->triggers,
		reader,
		{ reader, .stacks.reader = reader },
		.shows_hits = true,
		.on_hit = take_hit,
		.argument = item,
	};
	if ((err = dispatcher_create(&dispatching, &item->dispatcher)) ||
	    (err = replaceable_open(&item->instance, options, predecessor, item->owner->warn)))
		return err;
	server_watch(item->owner->queue->server, recorder_fd(item->instance.recorder));
	recorder_work(item->instance.recorder);
	return NULL;
}

static void drop_oldest(struct trigger_recorders *recorders)
{
	destroy_recorder(*recorders->items);
	memmove(recorders->items, recorders->items + 1,
		--recorders->count * sizeof(*recorders->items));
}

/* Returns the recorder that is not retired, or NULL. */
static struct trigger_recorder *find_current(const struct trigger_recorders *recorders)
{
	struct trigger_recorder *last = recorders->count ? recorders->items[recorders->count - 1] :
							   NULL;
	return last && !last->instance.retired_at ? last : NULL;
}

static void drop_expired(struct trigger_recorders *recorders)
{
	size_t retired = recorders->count - (find_current(recorders) != NULL);
	while (retired && replaceable_expiry(&recorders->items[0]->instance, retirement,
					     --retired) <= clock_ns(CLOCK_MONOTONIC))
		drop_oldest(recorders);
}

struct error *trigger_recorders_renew(struct trigger_recorders *recorders)
{
	struct trigger_recorder *fresh = xcalloc(1, sizeof(*fresh));
	*fresh = (struct trigger_recorder){ recorders,
					    .plan = recorder_plan_create(RECORDER_NOTIFIES) };
	const struct trigger_table *table = recorders->queue->triggers;
	struct error *err = NULL;
	for (size_t i = 0; i < table->count && !err; i++)
		if (table->entries[i].config.condition == CONDITION_EVENT &&
		    trigger_config_needs_notifyd(&table->entries[i].config))
			err = add_trigger(fresh, &table->entries[i]);

	struct trigger_recorder *old = find_current(recorders);
	struct replaceable_recorder *predecessor = old ? &old->instance : NULL;
	bool is_same = old && fresh->ids && old->triggers.count == fresh->triggers.count &&
		       memcmp(old->ids, fresh->ids, old->triggers.count * sizeof(*old->ids)) == 0;
	if (!err && !is_same && !(err = open_recorder(fresh, predecessor)))
		replaceable_take_over(&fresh->instance, predecessor, true);
	if (fresh->instance.recorder)
		*array_push(recorders->items, recorders->count) = fresh;
	else
		destroy_recorder(fresh);
	drop_expired(recorders);
	return err;
}

struct error *trigger_recorders_check(const struct trigger_recorders *recorders,
				      const struct trigger_config *trigger)
{
	if (trigger->condition != CONDITION_EVENT)
		return NULL;
	struct recorder_plan *plan = recorder_plan_create(RECORDER_NOTIFIES);
	struct rule_config rule = trigger->rule;
	rule.is_new = true;
	struct error *err = recorder_plan_add_rule(plan, &rule, trigger->target.domains, NULL);
	err = err ? err : recorder_plan_resolve(plan, recorders->warn);
	recorder_plan_destroy(plan);
	return err;
}

uint64_t trigger_recorders_work(struct trigger_recorders *recorders)
{
	drop_expired(recorders);
	uint64_t next = UINT64_MAX;
	for (size_t i = 0; i < recorders->count; i++) {
		struct trigger_recorder *item = recorders->items[i];
		uint64_t next_drain = recorder_work(item->instance.recorder);
		uint64_t next_dispatch =
			dispatcher_work(item->dispatcher, item->instance.recorder, NULL);
		next = MIN(next, MIN(next_drain, next_dispatch));
	}
	return next;
}

void trigger_recorders_destroy(struct trigger_recorders *recorders)
{
	while (recorders->count)
		drop_oldest(recorders);
	free(recorders->items);
}
