#include "control/session/map_counts.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

/* The key for the events whose own keys a map channel has no room for. */
static char other_key[] = "(other)";

struct sample_adder {
	struct count_visitor visitor;
	struct map_counts *counts;
	struct string_map *values;
	const struct channel *channel;
	const struct map_config *map;
	size_t map_index;
};

void map_counts_destroy(struct map_counts *counts)
{
	string_map_destroy(&counts->keys, NULL);
	map_destroy(&counts->key_counts, NULL);
	string_map_destroy(&counts->carried_values, free);
}

/* Returns the map channel's one copy of a key, or `other_key` if it has no room for a new key. */
static char *intern_key(struct map_counts *counts, const struct map_config *map, size_t map_index,
			const char *key)
{
	char *known = string_map_get(&counts->keys, tagged_key(key, map_index));
	uintptr_t count = (uintptr_t)map_get(&counts->key_counts, map_index);
	if (known || count >= map->max_keys)
		return known ? known : other_key;
	map_put(&counts->key_counts, map_index, (void *)(count + 1));
	struct string_map_entry *entry =
		string_map_enter(&counts->keys, tagged_key(key, map_index));
	return entry->value = entry->key;
}

static void add_value(struct string_map *values, const struct map_value *value)
{
	// Keys are interned, so a key's address stands for its text.
	const uint64_t identity[] = { (uintptr_t)value->key, value->kind,
				      (uint64_t)value->owner << 32 | value->cpu };
	struct string_map_entry *entry = string_map_enter(
		values, (struct string_key){ identity, sizeof(identity), value->map_index });
	if (entry->value)
		((struct map_value *)entry->value)->count += value->count;
	else
		entry->value = memcpy(xcalloc(1, sizeof(*value)), value, sizeof(*value));
}

static bool matches(const struct sample_adder *adder, size_t index,
		    const struct count_sample *sample)
{
	const struct map_rule *rule = &adder->channel->map_rules[index];
	enum phase phase = sample->type->phase == PHASE_COMPLETE ? PHASE_EXIT : sample->type->phase;
	if (!rule_selects(&adder->channel->plan->options.rules.items[index], sample->type, phase) ||
	    (rule->at_exit && phase == PHASE_ENTRY))
		return false;
	return rule->formula < 0 || !sample->cell.count ||
	       (sample->keys[rule->formula].is_available &&
		sample->keys[rule->formula].value.number);
}

static void add_sample(struct count_visitor *visitor, const struct count_sample *sample)
{
	const struct sample_adder *adder = (const struct sample_adder *)visitor;
	const struct rules *rules = &adder->channel->plan->options.rules;
	bool is_process = adder->map->is_per_process && sample->has_keys;
	struct map_value value = { adder->map_index,
				   visitor->user == KERNEL_UID ? OWNER_KERNEL :
				   is_process		       ? OWNER_PROCESS :
				   adder->map->is_per_process  ? OWNER_SHARED :
								 OWNER_USER,
				   .cpu = sample->cpu, other_key, sample->cell.count };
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
				map_key_expand(adder->channel->map_rules[i].key, sample->type) :
				NULL;
		if (!key || (strings_have(&counted, key) && !adder->map->counts_each_match))
			continue;
		strings_add(&counted, key);
		value.key = intern_key(adder->counts, adder->map, adder->map_index, key);
		add_value(adder->values, &value);
	}
	strings_destroy(&counted);
}

static void add_channel(struct map_counts *counts, struct string_map *values,
			const struct session_config *config, const struct channel *channel)
{
	if (!channel->is_map || !channel->instance.recorder)
		return;
	const struct map_config *map = map_config_find(config, channel->domain, channel->name);
	struct sample_adder adder = { { .visit = add_sample }, counts, values, channel, map,
				      map - config->maps };
	recorder_read_counts(channel->instance.recorder, &adder.visitor);
}

void map_counts_absorb(struct map_counts *counts, const struct session_config *config,
		       struct channel *channel)
{
	add_channel(counts, &counts->carried_values, config, channel);
	if (channel->is_map && channel->instance.recorder)
		counts->lost += output_totals(recorder_output(channel->instance.recorder)).all_lost;
}

void map_counts_increment(struct map_counts *counts, const struct session_config *config,
			  const struct map_config *map, const char *key)
{
	size_t map_index = map - config->maps;
	add_value(&counts->carried_values,
		  &(struct map_value){ map_index, OWNER_SHARED,
				       .key = intern_key(counts, map, map_index, key), 1 });
}

static struct string_map gather(struct map_counts *counts, const struct session_config *config,
				struct channel *const *channels, size_t channel_count)
{
	struct string_map values = { 0 };
	string_map_for_each (entry, &counts->carried_values)
		add_value(&values, entry->value);
	for (size_t i = 0; i < channel_count; i++)
		add_channel(counts, &values, config, channels[i]);
	return values;
}

static uint64_t count_lost(const struct map_counts *counts, struct channel *const *channels,
			   size_t channel_count)
{
	uint64_t lost = counts->lost;
	for (size_t i = 0; i < channel_count; i++)
		if (channels[i]->is_map && channels[i]->instance.recorder)
			lost += output_totals(recorder_output(channels[i]->instance.recorder))
					.all_lost;
	return lost;
}

void map_counts_read(struct map_counts *counts, const struct session_config *config,
		     struct channel *const *channels, size_t channel_count, struct map_values *ret)
{
	struct string_map values = gather(counts, config, channels, channel_count);
	session_config_copy(&ret->config, config);
	ret->lost = count_lost(counts, channels, channel_count);
	string_map_for_each (entry, &values) {
		struct map_value value = *(struct map_value *)entry->value;
		if (value.kind == OWNER_PROCESS && kill((pid_t)(value.owner & INT32_MAX), 0) < 0 &&
		    errno == ESRCH) {
			value.count = config->maps[value.map_index].drops_dead ? 0 : value.count;
			value.kind = OWNER_SHARED;
			value.owner = 0;
		}
		value.key = xstrdup(value.key);
		*array_push(ret->items, ret->count) = value;
	}
	string_map_destroy(&values, free);
}

void map_counts_clear(struct map_counts *counts, const struct session_config *config,
		      struct channel *const *channels, size_t channel_count)
{
	struct string_map values = gather(counts, config, channels, channel_count);
	counts->lost -= count_lost(counts, channels, channel_count);
	string_map_for_each (entry, &values) {
		struct map_value *value = entry->value;
		value->count = -value->count;
		add_value(&counts->carried_values, value);
	}
	string_map_destroy(&values, free);
}
