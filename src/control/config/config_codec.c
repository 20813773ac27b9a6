#include "control/config/config_codec.h"

void rule_config_codec(struct codec *codec, struct rule_config *rule)
{
	codec_bounded(codec, &rule->type, RULE_TYPES - 1);
	codec_string(codec, &rule->name);
	codec_optional_string(codec, &rule->location);
	codec_optional_string(codec, &rule->filter);
	codec_strings(codec, &rule->exclusions);
	codec_bounded(codec, &rule->level_test, LEVELS_ONLY);
	codec_bounded(codec, &rule->level, LEVEL_LAST);
	codec_bounded(codec, &rule->phase, PHASE_EXIT);
	codec_bounded(codec, &rule->stacks.kinds, STACK_BOTH);
	codec_bounded(codec, &rule->stacks.by_frame_pointers, 1);
	codec_bounded(codec, &rule->stacks.copy_size, STACK_COPY_MAX);
	codec_require(codec, rule->stacks.copy_size % sizeof(uint64_t) == 0);
	codec_strings(codec, &rule->fetches);
	codec_optional_string(codec, &rule->event_name);
	codec_optional_string(codec, &rule->directory);
	codec_bool(codec, &rule->is_disabled);
	bool is_probe = rule->type >= RULE_PROBE && rule->type != RULE_SELECTOR;
	codec_require(codec, !is_probe || rule->location);
}

static void channel_codec(struct codec *codec, struct channel_config *channel)
{
	codec_string(codec, &channel->name);
	codec_bounded(codec, &channel->domain, DOMAIN_COUNT - 1);
	codec_bool(codec, &channel->is_disabled);
	codec_bool(codec, &channel->overwrites);
	for (int i = 0; i < CHANNEL_ATTRIBUTES; i++)
		codec_u64(codec, &channel->attributes[i]);
	codec_array(codec, channel->rules, channel->rule_count, rule_config_codec);
	codec_strings(codec, &channel->contexts);
}

void map_config_codec(struct codec *codec, struct map_config *map)
{
	codec_optional_string(codec, &map->name);
	codec_bounded(codec, &map->domain, DOMAIN_COUNT - 1);
	codec_u64(codec, &map->max_keys);
	codec_bool(codec, &map->is_32_bit);
	codec_bool(codec, &map->counts_each_match);
	codec_bool(codec, &map->is_per_process);
	codec_bool(codec, &map->drops_dead);
}

void snapshot_output_codec(struct codec *codec, struct snapshot_output *output)
{
	codec_optional_string(codec, &output->name);
	codec_optional_string(codec, &output->path);
	codec_u64(codec, &output->max_size);
	codec_u64(codec, &output->id);
}

static void tracker_codec(struct codec *codec, struct id_tracker *tracker)
{
	codec_bool(codec, &tracker->is_restricted);
	codec_array(codec, tracker->ids.items, tracker->ids.count, codec_u32);
}

void session_config_codec(struct codec *codec, struct session_config *config)
{
	codec_string(codec, &config->name);
	codec_bounded(codec, &config->mode, SESSION_MODES - 1);
	codec_optional_string(codec, &config->path);
	codec_u64(codec, &config->live_timer);
	codec_optional_string(codec, &config->live_address);
	snapshot_output_codec(codec, &config->snapshots);
	codec_u64(codec, &config->rotation_timer);
	codec_u64(codec, &config->rotation_size);
	codec_array(codec, config->channels, config->channel_count, channel_codec);
	codec_array(codec, config->maps, config->map_count, map_config_codec);
	for (size_t i = 0; codec->mode == CODEC_DECODE && i < config->map_count; i++)
		codec_require(codec, config->maps[i].name);
	for (int domain = 0; domain < DOMAIN_COUNT; domain++)
		for (int kind = 0; kind < TRACKED_KINDS; kind++)
			tracker_codec(codec, &config->trackers[domain][kind]);
}

static void target_codec(struct codec *codec, struct trigger_target *target)
{
	codec_optional_string(codec, &target->session);
	codec_optional_string(codec, &target->channel);
	codec_bounded(codec, &target->domains, ALL_DOMAINS);
}

static void policy_codec(struct codec *codec, struct rate_policy *policy)
{
	codec_bounded(codec, &policy->kind, POLICY_AT_MOST_EVERY);
	codec_u64(codec, &policy->amount);
	codec_u64(codec, &policy->hits);
}

static void action_codec(struct codec *codec, struct action *action)
{
	// The kinds after this one are only for `weft record`.
	codec_bounded(codec, &action->kind, ACTION_INCREMENT);
	target_codec(codec, &action->target);
	snapshot_output_codec(codec, &action->snapshot);
	codec_optional_string(codec, &action->key);
	policy_codec(codec, &action->policy);
	codec_optional_string(codec, &action->policy_text);
	codec_u64(codec, &action->errors);
	codec_optional_string(codec, &action->last_error);
	codec_require(codec, action->kind == ACTION_NOTIFY || action->target.session);
	codec_require(codec,
		      action->kind != ACTION_INCREMENT || (action->target.channel && action->key));
}

/* Only a capture's text is sent, and the receiver parses it again. */
static void capture_codec(struct codec *codec, struct formula *capture)
{
	if (codec->mode == CODEC_ENCODE) {
		codec_string(codec, &capture->text);
	} else if (codec->mode == CODEC_FREE) {
		formula_destroy(capture);
	} else {
		const char *text = cursor_string(&codec->in);
		struct error *err = text ? formula_parse(capture, text) : NULL;
		codec_require(codec, !err);
		error_destroy(err);
	}
}

void trigger_config_codec(struct codec *codec, struct trigger_config *trigger)
{
	struct trigger *base = &trigger->base;
	codec_optional_string(codec, &base->name);
	codec_array(codec, base->captures.items, base->captures.count, capture_codec);
	codec_array(codec, base->actions, base->action_count, action_codec);
	policy_codec(codec, &base->policy);
	codec_bool(codec, &trigger->is_unnamed);
	codec_string(codec, &trigger->directory);
	codec_strings(codec, &trigger->words);
	codec_bounded(codec, &trigger->condition, CONDITIONS - 1);
	target_codec(codec, &trigger->target);
	codec_u64(codec, &trigger->threshold_size);
	codec_double(codec, &trigger->threshold_ratio);
	if (trigger->condition == CONDITION_EVENT)
		rule_config_codec(codec, &trigger->rule);
	else
		codec_require(codec, trigger->condition && trigger->target.session);
}
