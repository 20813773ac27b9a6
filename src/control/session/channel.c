#include "control/session/channel.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* With so many, detaching would keep the other channels from being drained. */
enum { SLOW_HOOKS = 8 };

static _Atomic unsigned detaching;

static struct engine *engine_create(const struct session_config *config, const char *name,
				    enum domain domain, bool is_map)
{
	struct engine *engine = xcalloc(1, sizeof(*engine));
	*engine = (struct engine){ .domain = domain,
				   .is_map = is_map,
				   .plan = plan_create(is_map ? ACTION_COUNT : ACTION_RECORD) };
	engine->name = plan_keep(engine->plan, name);
	for (const struct tracker *tracker = config->trackers[domain];
	     tracker < config->trackers[domain] + TRACKED_KINDS; tracker++) {
		text_printf(&engine->signature, "%d %zu\n", tracker->is_narrowed,
			    tracker->ids.count);
		text_add(&engine->signature, tracker->ids.items,
			 tracker->ids.count * sizeof(*tracker->ids.items));
	}
	return engine;
}

struct engine *engine_for_channel(const struct session_config *config,
				  const struct channel_config *channel)
{
	struct engine *engine = engine_create(config, channel->name, channel->domain, false);
	for (size_t i = 0; i < channel->contexts.count; i++)
		text_printf(&engine->signature, "%s\n", channel->contexts.items[i]);
	for (size_t i = 0; i < channel->rule_count; i++)
		if (!channel->rules[i].is_disabled) {
			rule_config_describe(&engine->signature, &channel->rules[i], true);
			text_printf(&engine->signature, "%zu\n", i);
		}
	return engine;
}

static bool counts_in(const struct trigger_config *trigger, const struct action_config *action,
		      const struct session_config *config, const struct engine *engine)
{
	return trigger->condition == CONDITION_EVENT && action->kind == ACT_INCREMENT &&
	       action->subject.domains == DOMAIN_BIT(engine->domain) &&
	       strcmp(action->subject.session, config->name) == 0 &&
	       strcmp(action->subject.channel, engine->name) == 0;
}

struct engine *engine_for_map(const struct session_config *config, const struct map_config *map,
			      const struct trigger_configs *triggers)
{
	struct engine *engine = engine_create(config, map->name, map->domain, true);
	for (const struct trigger_config *trigger = triggers->items;
	     trigger < triggers->items + triggers->count; trigger++)
		for (size_t i = 0; i < trigger->action_count; i++)
			if (counts_in(trigger, &trigger->actions[i], config, engine))
				trigger_config_format(&engine->signature, trigger);
	return engine;
}

static struct error *plan_channel(struct engine *engine, const struct session_config *config)
{
	const struct channel_config *channel = channel_find(config, engine->domain, engine->name);
	const uint64_t *numbers = channel->numbers;
	struct session_options *options = &engine->plan->options;
	options->output =
		(struct output_options){ config->path ? OUTPUT_ARCHIVED : OUTPUT_SNAPSHOTS,
					 .name = plan_keep(engine->plan, config->name) };
	options->channel = engine->name;
	options->discards = !channel->overwrites;
	options->file_limits =
		(struct file_limits){ numbers[CHANNEL_FILE_SIZE], numbers[CHANNEL_FILE_COUNT] };
	options->block_ns = MIN(numbers[CHANNEL_BLOCKING_TIMEOUT], UINT64_MAX / 1000) * 1000;
	// Twice LTTng's size, since an event takes more room in a ring than in a trace.
	if (numbers[CHANNEL_SUBBUFFER_SIZE] || numbers[CHANNEL_SUBBUFFER_COUNT] || !config->path)
		options->buffer_size =
			MIN(2 * channel_subbuffer_size(channel) * channel_subbuffer_count(channel),
			    RING_SIZE_MAX);
	struct error *err = NULL;
	for (size_t i = 0; i < channel->contexts.count && !err; i++)
		err = contexts_parse(channel->contexts.items[i], &engine->plan->contexts);
	for (size_t i = 0; i < channel->rule_count && !err; i++)
		if (!channel->rules[i].is_disabled)
			err = plan_add_rule(engine->plan, &channel->rules[i],
					    DOMAIN_BIT(engine->domain),
					    config->trackers[engine->domain]);
	return err;
}

/* Rules are joined by OR, so a key of the table tells which of their filters passed. */
static struct error *add_formula(struct counting *counting, const struct map_config *map,
				 const struct rule_config *rule, int *ret)
{
	bool is_whole = rule && rule->type != RULE_SELECTOR;
	scoped_free char *text = rule ? xasprintf(is_whole ? "(%s)" : "!!(%s)", rule->filter) :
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
	return err || !is_whole ? err : filter_make_whole(&formula->parsed);
}

static struct error *plan_map(struct engine *engine, const struct session_config *config,
			      const struct trigger_configs *triggers)
{
	struct plan *plan = engine->plan;
	struct rules *rules = &plan->options.rules;
	const struct map_config *map = map_config_find(config, engine->domain, engine->name);
	plan->options.buffer_size = RING_SIZE_MIN;
	rules->counting.max_rows = MAX(map->max_keys, COUNT_ROWS_DEFAULT);
	struct error *err =
		map->is_per_process ? add_formula(&rules->counting, map, NULL, &(int){ 0 }) : NULL;
	size_t count = 0;
	for (const struct trigger_config *trigger = triggers->items;
	     trigger < triggers->items + triggers->count; trigger++) {
		for (const struct action_config *action = trigger->actions;
		     !err && action < trigger->actions + trigger->action_count; action++) {
			if (!counts_in(trigger, action, config, engine) ||
			    (err = plan_add_rule(plan, &trigger->rule, DOMAIN_BIT(engine->domain),
						 config->trackers[engine->domain])))
				continue;
			struct expr filter = filter_expr(&rules->items[count].filter);
			struct map_rule *rule = array_push(engine->map_rules, count);
			*rule = (struct map_rule){ plan_keep(plan, action->key), -1,
						   expr_needs_exit(&filter) };
			err = trigger->rule.filter ? add_formula(&rules->counting, map,
								 &trigger->rule, &rule->formula) :
						     NULL;
		}
	}
	return err;
}

struct error *engine_plan(struct engine *engine, const struct session_config *config,
			  const struct trigger_configs *triggers, warning_handler *warn)
{
	struct error *err = engine->is_map ? plan_map(engine, config, triggers) :
					     plan_channel(engine, config);
	err = err ? err : plan_settle(engine->plan, warn);
	return err && engine->is_map ? error_context(err, "map channel '%s'", engine->name) : err;
}

struct error *engine_open(struct engine *engine, struct output *output,
			  const struct engine *predecessor, warning_handler *warn)
{
	struct session_options *options = &engine->plan->options;
	if (engine->session || plan_is_empty(engine->plan))
		return NULL;
	options->shared_output = engine->is_map ? NULL : output;
	session_name_predecessor(options, predecessor ? predecessor->session : NULL);
	struct error *err = session_create(options, geteuid(), warn, &engine->session);
	return err ? error_context(err, "channel '%s'", engine->name) : NULL;
}

void engine_close(struct engine *engine)
{
	struct output_options *output = &engine->plan->options.output;
	if (!engine->session)
		return;
	session_stop(engine->session);
	error_destroy(session_finish(engine->session, true));
	session_destroy(take_ptr(&engine->session));
	if (output->reader) {
		reader_destroy(output->reader);
		output->reader = reader_create(NULL, NULL);
	}
}

void engine_run(struct engine *engine, bool runs)
{
	if (engine->session && runs != engine->is_running)
		session_pause(engine->session, !(engine->is_running = runs));
}

void engine_replace(struct engine *engine, struct engine *old, bool runs)
{
	if (runs && engine->session && old->session && old->is_running) {
		session_take_over(engine->session, old->session);
		engine->is_running = true;
	}
	engine_run(engine, runs);
	if (old->session)
		session_retire(old->session);
	old->is_running = false;
	old->retired_at = clock_ns(CLOCK_MONOTONIC);
}

void engine_finish(struct engine *engine)
{
	if (!engine->session)
		return;
	session_stop(engine->session);
	if (!engine->is_map)
		error_destroy(session_finish(engine->session, true));
}

static void *destroy(void *argument)
{
	struct engine *engine = argument;
	session_destroy(engine->session);
	plan_destroy(engine->plan);
	text_destroy(&engine->signature);
	free(engine->map_rules);
	free(engine);
	detaching--;
	return NULL;
}

void engine_destroy(struct engine *engine)
{
	// That gives its memory back, so it must wait until the counts have been read.
	if (engine->session && engine->is_map) {
		session_stop(engine->session);
		error_destroy(session_finish(engine->session, true));
	}
	detaching++;
	pthread_t thread;
	if (engine->session && session_count_slow_hooks(engine->session) >= SLOW_HOOKS &&
	    pthread_create(&thread, NULL, destroy, engine) == 0)
		pthread_detach(thread);
	else
		destroy(engine);
}

void engines_await(void)
{
	while (detaching)
		usleep(10000);
}

uint64_t engine_discarded(const struct engine *engine)
{
	return engine->discarded_before +
	       (engine->session ? session_measure(engine->session).discarded : 0);
}
