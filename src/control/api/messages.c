#include "control/api/messages.h"

/* A background process's working directory is not its client's. `path` may be NULL. */
static void require_absolute(struct codec *codec, const char *path)
{
	if (codec->mode == CODEC_DECODE)
		codec_require(codec, !path || *path == '/');
}

static void channels_codec(struct codec *codec, struct channels_request *channels)
{
	codec_bounded(codec, &channels->domain, DOMAIN_COUNT - 1);
	codec_strings(codec, &channels->names);
	for (int i = 0; i < CHANNEL_ATTRIBUTES; i++)
		codec_u64(codec, &channels->attributes[i]);
	codec_bool(codec, &channels->discards);
	codec_bool(codec, &channels->overwrites);
	codec_bool(codec, &channels->is_per_process);
}

static void requested_rule_codec(struct codec *codec, struct rule_config *rule)
{
	rule_config_codec(codec, rule);
	require_absolute(codec, rule->directory);
}

static void rules_codec(struct codec *codec, struct rules_request *rules)
{
	codec_optional_string(codec, &rules->channel);
	codec_bounded(codec, &rules->domains, ALL_DOMAINS);
	codec_array(codec, rules->items, rules->count, requested_rule_codec);
	codec_bool(codec, &rules->all);
	codec_u32(codec, &rules->types);
}

static void trigger_codec(struct codec *codec, struct trigger_request *trigger)
{
	codec_optional_string(codec, &trigger->config.base.name);
	codec_string(codec, &trigger->config.directory);
	codec_strings(codec, &trigger->config.words);
	codec_bool(codec, &trigger->is_restored);
	// A saved trigger has a name, and whatever directory its file gives.
	if (trigger->is_restored)
		codec_require(codec, trigger->config.base.name);
	else
		require_absolute(codec, trigger->config.directory);
}

void control_request_codec(struct codec *codec, struct control_request *request)
{
	codec_bounded(codec, &request->kind, REQUEST_KINDS - 1);
	codec_bool(codec, &request->is_unattended);
	switch (request->kind) {
	case REQUEST_ENABLE_CHANNELS:
	case REQUEST_DISABLE_CHANNELS:
		channels_codec(codec, &request->channels);
		break;
	case REQUEST_ADD_CONTEXTS:
		codec_bounded(codec, &request->contexts.domain, DOMAIN_COUNT - 1);
		codec_optional_string(codec, &request->contexts.channel);
		codec_strings(codec, &request->contexts.names);
		break;
	case REQUEST_ENABLE_RULES:
	case REQUEST_DISABLE_RULES:
		rules_codec(codec, &request->rules);
		break;
	case REQUEST_TRACK:
	case REQUEST_UNTRACK:
		codec_bounded(codec, &request->tracking.domain, DOMAIN_COUNT - 1);
		codec_bounded(codec, &request->tracking.kinds, (1U << TRACKED_KINDS) - 1);
		for (int kind = 0; kind < TRACKED_KINDS; kind++)
			codec_strings(codec, &request->tracking.ids[kind]);
		break;
	case REQUEST_SNAPSHOT:
	case REQUEST_ADD_SNAPSHOT_OUTPUT:
	case REQUEST_REMOVE_SNAPSHOT_OUTPUT:
		snapshot_output_codec(codec, &request->snapshot.output);
		require_absolute(codec, request->snapshot.output.path);
		codec_bool(codec, &request->snapshot.has_max_size);
		break;
	case REQUEST_ENABLE_SCHEDULES:
	case REQUEST_DISABLE_SCHEDULES:
		for (int kind = 0; kind < SCHEDULE_KINDS; kind++) {
			codec_bool(codec, &request->schedules.is_given[kind]);
			codec_u64(codec, &request->schedules.amounts[kind]);
		}
		break;
	case REQUEST_ADD_MAP:
		map_config_codec(codec, &request->map);
		break;
	case REQUEST_INCREMENT:
		codec_string(codec, &request->increment.map);
		codec_string(codec, &request->increment.key);
		break;
	case REQUEST_ADD_TRIGGER:
		trigger_codec(codec, &request->trigger);
		break;
	case REQUEST_REMOVE_TRIGGER:
		codec_string(codec, &request->name);
		break;
	case REQUEST_SUBSCRIBE:
		codec_strings(codec, &request->subscription.triggers);
		codec_bool(codec, &request->subscription.json);
		break;
	case REQUEST_REPORT_CONDITION:
		codec_string(codec, &request->report.trigger);
		codec_string(codec, &request->report.session);
		codec_u64(codec, &request->report.amount);
		codec_optional_string(codec, &request->report.path);
		break;
	case REQUEST_SERVE_LIVE:
		codec_string(codec, &request->live.session);
		codec_string(codec, &request->live.path);
		require_absolute(codec, request->live.path);
		codec_u32(codec, &request->live.period);
		codec_string(codec, &request->live.address);
		break;
	case REQUEST_CHECK_LIVE_ADDRESS:
		codec_string(codec, &request->address);
		break;
	default:
		break;
	}
}

static void session_info_codec(struct codec *codec, struct session_info *info)
{
	session_config_codec(codec, &info->config);
	codec_bool(codec, &info->is_started);
	codec_u32(codec, &info->pid);
	codec_u64(codec, &info->events);
	codec_u64(codec, &info->lost);
	codec_array(codec, info->discarded, info->discarded_count, codec_u64);
	codec_require(codec, info->discarded_count == info->config.channel_count);
}

static void changed_rule_codec(struct codec *codec, struct changed_rule *rule)
{
	codec_bounded(codec, &rule->domain, DOMAIN_COUNT - 1);
	rule_config_codec(codec, &rule->config);
}

static void map_value_codec(struct codec *codec, struct map_value *value)
{
	codec_bounded(codec, &value->map_index, UINT32_MAX);
	codec_bounded(codec, &value->kind, OWNER_KINDS - 1);
	codec_u32(codec, &value->owner);
	codec_u32(codec, &value->cpu);
	codec_string(codec, &value->key);
	codec_u64(codec, &value->count);
}

static void map_values_codec(struct codec *codec, struct map_values *maps)
{
	session_config_codec(codec, &maps->config);
	codec_array(codec, maps->items, maps->count, map_value_codec);
	for (size_t i = 0; codec->mode == CODEC_DECODE && i < maps->count; i++)
		codec_require(codec, maps->items[i].map_index < maps->config.map_count);
	codec_u64(codec, &maps->lost);
}

static void named_trigger_codec(struct codec *codec, struct trigger_config *trigger)
{
	trigger_config_codec(codec, trigger);
	codec_require(codec, trigger->base.name);
}

static void result_codec(struct codec *codec, struct control_reply *reply)
{
	switch (reply->kind) {
	case REQUEST_DESCRIBE:
		session_info_codec(codec, &reply->session);
		break;
	case REQUEST_DESTROY:
		codec_optional_string(codec, &reply->path);
		break;
	case REQUEST_ROTATE:
	case REQUEST_SNAPSHOT:
		codec_string(codec, &reply->path);
		break;
	case REQUEST_ENABLE_CHANNELS:
		codec_strings(codec, &reply->names);
		break;
	case REQUEST_ENABLE_RULES:
	case REQUEST_DISABLE_RULES:
		codec_array(codec, reply->rules.items, reply->rules.count, changed_rule_codec);
		break;
	case REQUEST_TRACK:
	case REQUEST_UNTRACK:
		codec_u32(codec, &reply->changed_trackers);
		break;
	case REQUEST_ADD_SNAPSHOT_OUTPUT:
		snapshot_output_codec(codec, &reply->output);
		codec_require(codec, reply->output.name && reply->output.path);
		break;
	case REQUEST_REMOVE_SNAPSHOT_OUTPUT:
	case REQUEST_GET_SNAPSHOT_OUTPUT:
		snapshot_output_codec(codec, &reply->output);
		break;
	case REQUEST_ADD_MAP:
		codec_string(codec, &reply->name);
		break;
	case REQUEST_READ_MAPS:
		map_values_codec(codec, &reply->maps);
		break;
	case REQUEST_ADD_TRIGGER:
		codec_optional_string(codec, &reply->name);
		break;
	case REQUEST_LIST_TRIGGERS:
		codec_array(codec, reply->triggers.configs.items, reply->triggers.configs.count,
			    named_trigger_codec);
		codec_u64(codec, &reply->triggers.lost);
		break;
	default:
		break;
	}
}

void control_reply_codec(struct codec *codec, struct control_reply *reply, struct error **err)
{
	codec_strings(codec, &reply->warnings);
	bool has_error = codec_number(codec, *err != NULL, 1);
	if (has_error && codec->mode == CODEC_DECODE)
		*err = xcalloc(1, sizeof(**err));
	if (*err) {
		codec_string(codec, &(*err)->message);
		codec_bounded(codec, &(*err)->code, INT32_MAX);
	} else {
		result_codec(codec, reply);
	}
}

void control_reply_init(struct control_reply *reply, enum request_kind kind)
{
	// An initialiser is not sure to zero every member of the union.
	memset(reply, 0, sizeof(*reply));
	reply->kind = kind;
}

void control_reply_warn(struct control_reply *reply, struct error *warning)
{
	strings_add(&reply->warnings, warning->message);
	error_destroy(warning);
}

void control_reply_destroy(struct control_reply *reply)
{
	control_reply_codec(CODEC_FREER, reply, &(struct error *){ NULL });
	control_reply_init(reply, REQUEST_PING);
}
