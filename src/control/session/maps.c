#include "control/session/maps.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

const char *const owner_kind_names[OWNER_KINDS] = { "kernel-global", "user-per-user",
						    "user-per-process", "shared" };

struct adder {
	struct count_visitor visitor;
	struct maps *maps;
	struct map *values;
	const struct engine *engine;
	const struct map_config *map;
	size_t channel;
};

void maps_destroy(struct maps *maps)
{
	map_destroy(&maps->keys, free);
	map_destroy(&maps->key_counts, NULL);
	map_destroy(&maps->settled, free);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	return (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* The one copy of it. */
static const char *admit_key(struct maps *maps, const struct map_config *map, size_t channel,
			     const char *key)
{
	uint64_t hash = mix(text_hash(key), channel);
	uintptr_t count = (uintptr_t)map_get(&maps->key_counts, channel);
	if (!map_get(&maps->keys, hash) && count < map->max_keys) {
		map_put(&maps->keys, hash, xstrdup(key));
		map_put(&maps->key_counts, channel, (void *)(count + 1));
	}
	return map_get(&maps->keys, hash) ? map_get(&maps->keys, hash) : KEY_OTHER;
}

static void add_value(struct map *values, const struct map_value *value)
{
	uint64_t hash = mix(mix(mix(text_hash(value->key), value->channel << 8 | value->kind),
				value->owner),
			    value->cpu);
	struct map_value *known = map_get(values, hash);
	if (known)
		known->count += value->count;
	else
		map_put(values, hash, memcpy(xcalloc(1, sizeof(*value)), value, sizeof(*value)));
}

static bool matches(const struct adder *adder, size_t index, const struct count_sample *sample)
{
	const struct map_rule *rule = &adder->engine->map_rules[index];
	enum half half = sample->type->half == HALF_PAIR ? HALF_EXIT : sample->type->half;
	if (!rule_selects(&adder->engine->plan->options.rules.items[index], sample->type, half) ||
	    (rule->at_exit && half == HALF_ENTRY))
		return false;
	return rule->formula < 0 || !sample->cell.count ||
	       (sample->keys[rule->formula].is_available &&
		sample->keys[rule->formula].value.number);
}

static void add_sample(struct count_visitor *visitor, const struct count_sample *sample)
{
	const struct adder *adder = (const struct adder *)visitor;
	const struct rules *rules = &adder->engine->plan->options.rules;
	bool is_process = adder->map->is_per_process && sample->has_keys;
	struct map_value value = { adder->channel,
				   visitor->user == KERNEL_UID ? OWNER_KERNEL :
				   is_process		       ? OWNER_PROCESS :
				   adder->map->is_per_process  ? OWNER_SHARED :
								 OWNER_USER,
				   .cpu = sample->cpu, KEY_OTHER, sample->cell.count };
	value.owner = is_process	       ? sample->keys->value.number :
		      value.kind == OWNER_USER ? visitor->user :
						 0;
	if (rules->counting.key_count && !sample->has_keys && value.count) {
		add_value(adder->values, &value);
		return;
	}
	struct strings counted = { 0 };
	for (size_t i = 0; i < rules->count; i++) {
		scoped_free char *key =
			matches(adder, i, sample) ?
				key_expand(adder->engine->map_rules[i].key, sample->type) :
				NULL;
		if (!key || (strings_have(&counted, key) && !adder->map->counts_each_match))
			continue;
		strings_add(&counted, key);
		value.key = admit_key(adder->maps, adder->map, adder->channel, key);
		add_value(adder->values, &value);
	}
	strings_destroy(&counted);
}

static void add_engine(struct maps *maps, struct map *values, const struct session_config *config,
		       const struct engine *engine)
{
	if (!engine->is_map || !engine->session)
		return;
	const struct map_config *map = map_config_find(config, engine->domain, engine->name);
	struct adder adder = { { .visit = add_sample }, maps, values, engine, map,
			       map - config->maps };
	session_read_counts(engine->session, &adder.visitor);
}

void maps_settle(struct maps *maps, const struct session_config *config, struct engine *engine)
{
	add_engine(maps, &maps->settled, config, engine);
	if (engine->is_map && engine->session)
		maps->lost += output_totals(session_output(engine->session)).all_lost;
}

void maps_increment(struct maps *maps, const struct session_config *config,
		    const struct map_config *map, const char *key)
{
	size_t channel = map - config->maps;
	add_value(&maps->settled,
		  &(struct map_value){ channel, OWNER_SHARED,
				       .key = admit_key(maps, map, channel, key), 1 });
}

static struct map gather(struct maps *maps, const struct session_config *config,
			 struct engine *const *engines, size_t engine_count)
{
	struct map values = { 0 };
	map_for_each (const struct map_value, value, &maps->settled)
		add_value(&values, value);
	for (size_t i = 0; i < engine_count; i++)
		add_engine(maps, &values, config, engines[i]);
	return values;
}

struct map_value *maps_read(struct maps *maps, const struct session_config *config,
			    struct engine *const *engines, size_t engine_count, size_t *ret_count)
{
	struct map values = gather(maps, config, engines, engine_count);
	struct map_value *list = NULL;
	*ret_count = 0;
	map_for_each (const struct map_value, found, &values) {
		struct map_value value = *found;
		if (value.kind == OWNER_PROCESS && kill((pid_t)(value.owner & INT32_MAX), 0) < 0 &&
		    errno == ESRCH) {
			value.count = config->maps[value.channel].drops_dead ? 0 : value.count;
			value.kind = OWNER_SHARED;
			value.owner = 0;
		}
		*array_push(list, *ret_count) = value;
	}
	map_destroy(&values, free);
	return list;
}

uint64_t maps_count_lost(const struct maps *maps, struct engine *const *engines,
			 size_t engine_count)
{
	uint64_t lost = maps->lost;
	for (size_t i = 0; i < engine_count; i++)
		if (engines[i]->is_map && engines[i]->session)
			lost += output_totals(session_output(engines[i]->session)).all_lost;
	return lost;
}

void maps_clear(struct maps *maps, const struct session_config *config,
		struct engine *const *engines, size_t engine_count)
{
	struct map values = gather(maps, config, engines, engine_count);
	maps->lost -= maps_count_lost(maps, engines, engine_count);
	map_for_each (struct map_value, value, &values) {
		value->count = -value->count;
		add_value(&maps->settled, value);
	}
	map_destroy(&values, free);
}
