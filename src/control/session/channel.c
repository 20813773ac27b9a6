#include "control/session/channel.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "control/config/trigger_store.h"

/* With this many slow hooks, detaching them would keep the other channels from being drained. */
enum { SLOW_HOOKS = 8 };

static _Atomic unsigned detaching;

static struct channel *channel_create(const struct session_config *config, const char *name,
				      enum domain domain, bool is_map)
{
	struct channel *channel = xcalloc(1, sizeof(*channel));
	*channel = (struct channel){ .domain = domain,
				     .is_map = is_map,
				     .plan = recorder_plan_create(is_map ? RECORDER_COUNTS :
									   RECORDER_RECORDS) };
	channel->name = recorder_plan_copy_string(channel->plan, name);
	for (const struct id_tracker *tracker = config->trackers[domain];
	     tracker < config->trackers[domain] + TRACKED_KINDS; tracker++) {
		text_printf(&channel->signature, "%d %zu\n", tracker->is_restricted,
			    tracker->ids.count);
		text_add(&channel->signature, tracker->ids.items,
			 tracker->ids.count * sizeof(*tracker->ids.items));
	}
	return channel;
}

struct channel *channel_from_config(const struct session_config *config,
				    const struct channel_config *channel_config)
{
	struct channel *channel =
		channel_create(config, channel_config->name, channel_config->domain, false);
	for (size_t i = 0; i < channel_config->contexts.count; i++)
		text_printf(&channel->signature, "%s\n", channel_config->contexts.items[i]);
	for (size_t i = 0; i < channel_config->rule_count; i++)
		if (!channel_config->rules[i].is_disabled) {
			struct document document = { &channel->signature, .format = DOCUMENT_JSON };
			document_open_object(&document, NULL);
			rule_config_describe(&document, &channel_config->rules[i]);
			document_unsigned(&document, "index", i);
			document_close(&document);
		}
	return channel;
}

static bool counts_in(const struct trigger_config *trigger, const struct action *action,
		      const struct session_config *config, const struct channel *channel)
{
	return trigger->condition == CONDITION_EVENT && action->kind == ACTION_INCREMENT &&
	       action->target.domains == DOMAIN_BIT(channel->domain) &&
	       strcmp(action->target.session, config->name) == 0 &&
	       strcmp(action->target.channel, channel->name) == 0;
}

struct channel *channel_from_map_config(const struct session_config *config,
					const struct map_config *map,
					const struct trigger_configs *triggers)
{
	struct channel *channel = channel_create(config, map->name, map->domain, true);
	for (const struct trigger_config *trigger = triggers->items;
	     trigger < triggers->items + triggers->count; trigger++)
		for (size_t i = 0; i < trigger->base.action_count; i++)
			if (counts_in(trigger, &trigger->base.actions[i], config, channel))
				trigger_config_to_line(&channel->signature, trigger);
	return channel;
}

static struct error *plan_channel(struct channel *channel, const struct session_config *config)
{
	const struct channel_config *channel_config =
		channel_config_find(config, channel->domain, channel->name);
	const uint64_t *attributes = channel_config->attributes;
	struct recorder_options *options = &channel->plan->options;
	options->output = (struct output_options){
		config->path ? OUTPUT_ARCHIVED : OUTPUT_SNAPSHOTS,
		.name = recorder_plan_copy_string(channel->plan, config->name)
	};
	options->channel = channel->name;
	options->discards = !channel_config->overwrites;
	options->file_limits = (struct file_limits){ attributes[CHANNEL_FILE_SIZE],
						     attributes[CHANNEL_FILE_COUNT] };
	options->block_ns = MIN(attributes[CHANNEL_BLOCKING_TIMEOUT], UINT64_MAX / 1000) * 1000;
	// A ring gets twice LTTng's size, since an event takes more room there than in a trace.
	if (attributes[CHANNEL_SUBBUFFER_SIZE] || attributes[CHANNEL_SUBBUFFER_COUNT] ||
	    !config->path)
		options->buffer_size = MIN(2 * channel_config_subbuffer_size(channel_config) *
						   channel_config_subbuffer_count(channel_config),
					   RING_SIZE_MAX);
	struct error *err = NULL;
	for (size_t i = 0; i < channel_config->contexts.count && !err; i++)
		err = contexts_parse(channel_config->contexts.items[i], &channel->plan->contexts);
	for (size_t i = 0; i < channel_config->rule_count && !err; i++)
		if (!channel_config->rules[i].is_disabled)
			err = recorder_plan_add_rule(channel->plan, &channel_config->rules[i],
						     DOMAIN_BIT(channel->domain),
						     config->trackers[channel->domain]);
	return err;
}

/*
 * Makes a rule's filter one of the counting keys, or the process id if `rule` is NULL. Sets `*ret`
 * to the key's index. An event is counted if any rule passes it, so only such a key can tell which
 * rules' filters did.
 */
static struct error *add_formula(struct count_spec *counting, const struct map_config *map,
				 const struct rule_config *rule, int *ret)
{
	bool is_lttng_form = rule && rule->type != RULE_SELECTOR;
	scoped_free char *text = rule ? xasprintf(is_lttng_form ? "(%s)" : "!!(%s)", rule->filter) :
					xstrdup("$ctx.vpid");
	for (*ret = 0; *ret < (int)counting->key_count; ++*ret)
		if (strcmp(counting->formulas[*ret].text, text) == 0)
			return NULL;
	if (counting->key_count == COUNT_KEYS_MAX)
		return error_usage("its triggers have too many different filters; up to %d fit, so "
				   "add another map channel",
				   COUNT_KEYS_MAX - map->is_per_process);
	struct formula *formula = &counting->formulas[counting->key_count++];
	struct error *err = formula_parse(formula, text);
	return err || !is_lttng_form ? err : filter_make_strict(&formula->parsed);
}

static struct error *plan_map(struct channel *channel, const struct session_config *config,
			      const struct trigger_configs *triggers)
{
	struct recorder_plan *plan = channel->plan;
	struct rules *rules = &plan->options.rules;
	const struct map_config *map = map_config_find(config, channel->domain, channel->name);
	plan->options.buffer_size = RING_SIZE_MIN;
	rules->counting.max_rows = MAX(map->max_keys, COUNT_ROWS_DEFAULT);
	struct error *err =
		map->is_per_process ? add_formula(&rules->counting, map, NULL, &(int){ 0 }) : NULL;
	size_t count = 0;
	for (const struct trigger_config *trigger = triggers->items;
	     trigger < triggers->items + triggers->count; trigger++) {
		for (const struct action *action = trigger->base.actions;
		     !err && action < trigger->base.actions + trigger->base.action_count;
		     action++) {
			if (!counts_in(trigger, action, config, channel) ||
			    (err = recorder_plan_add_rule(plan, &trigger->rule,
							  DOMAIN_BIT(channel->domain),
							  config->trackers[channel->domain])))
				continue;
			struct expr filter = filter_expr(&rules->items[count].filter);
			struct map_rule *rule = array_push(channel->map_rules, count);
			*rule = (struct map_rule){ recorder_plan_copy_string(plan, action->key), -1,
						   expr_needs_exit(&filter) };
			err = trigger->rule.filter ? add_formula(&rules->counting, map,
								 &trigger->rule, &rule->formula) :
						     NULL;
		}
	}
	return err;
}

struct error *channel_plan(struct channel *channel, const struct session_config *config,
			   const struct trigger_configs *triggers, warning_handler *warn)
{
	struct error *err = channel->is_map ? plan_map(channel, config, triggers) :
					      plan_channel(channel, config);
	err = err ? err : recorder_plan_resolve(channel->plan, warn);
	return err && channel->is_map ? error_context(err, "map channel '%s'", channel->name) : err;
}

struct error *channel_open(struct channel *channel, struct output *output,
			   const struct channel *predecessor, warning_handler *warn)
{
	struct recorder_options *options = &channel->plan->options;
	if (channel->instance.recorder || recorder_plan_is_empty(channel->plan))
		return NULL;
	options->shared_output = channel->is_map ? NULL : output;
	struct error *err = replaceable_open(&channel->instance, options,
					     predecessor ? &predecessor->instance : NULL, warn);
	return err ? error_context(err, "channel '%s'", channel->name) : NULL;
}

void channel_close(struct channel *channel)
{
	struct output_options *output = &channel->plan->options.output;
	if (!channel->instance.recorder)
		return;
	replaceable_finish(&channel->instance);
	recorder_destroy(take_ptr(&channel->instance.recorder));
	if (output->reader) {
		reader_destroy(output->reader);
		output->reader = reader_create(NULL, NULL);
	}
}

void channel_finish(struct channel *channel)
{
	// Finishing would release a map channel's counts, so that is left to channel_destroy().
	if (!channel->is_map)
		replaceable_finish(&channel->instance);
	else if (channel->instance.recorder)
		recorder_stop(channel->instance.recorder);
}

static void *destroy(void *argument)
{
	struct channel *channel = argument;
	recorder_destroy(channel->instance.recorder);
	recorder_plan_destroy(channel->plan);
	text_destroy(&channel->signature);
	free(channel->map_rules);
	free(channel);
	detaching--;
	return NULL;
}

void channel_destroy(struct channel *channel)
{
	if (channel->is_map)
		replaceable_finish(&channel->instance);
	detaching++;
	pthread_t thread;
	if (channel->instance.recorder &&
	    recorder_count_slow_hooks(channel->instance.recorder) >= SLOW_HOOKS &&
	    pthread_create(&thread, NULL, destroy, channel) == 0)
		pthread_detach(thread);
	else
		destroy(channel);
}

void channels_await(void)
{
	while (detaching)
		usleep(10000);
}

uint64_t channel_discarded(const struct channel *channel)
{
	return channel->discarded_before +
	       (channel->instance.recorder ?
			recorder_ring_usage(channel->instance.recorder).discarded :
			0);
}
