#include "control/api/messages.h"

static void channels_codec(struct codec *codec, struct control_request *request)
{
	struct channels_request *channels = &request->channels;
	codec_bounded(codec, &channels->domain, DOMAIN_COUNT - 1);
	codec_strings(codec, &channels->names);
	for (int i = 0; i < CHANNEL_ATTRIBUTES; i++)
		codec_u64(codec, &channels->attributes[i]);
	codec_bool(codec, &channels->discards);
	codec_bool(codec, &channels->overwrites);
	codec_bool(codec, &channels->is_per_process);
}

static void contexts_codec(struct codec *codec, struct control_request *request)
{
	codec_bounded(codec, &request->contexts.domain, DOMAIN_COUNT - 1);
	codec_optional_string(codec, &request->contexts.channel);
	codec_strings(codec, &request->contexts.names);
}

static void rules_codec(struct codec *codec, struct control_request *request)
{
	struct rules_request *rules = &request->rules;
	codec_optional_string(codec, &rules->channel);
	codec_bounded(codec, &rules->domains, ALL_DOMAINS);
	codec_array(codec, rules->items, rules->count, rule_config_codec);
	codec_bool(codec, &rules->all);
	codec_u32(codec, &rules->types);
}

static void tracking_codec(struct codec *codec, struct control_request *request)
{
	codec_bounded(codec, &request->tracking.domain, DOMAIN_COUNT - 1);
	codec_u32(codec, &request->tracking.kinds);
	for (int kind = 0; kind < TRACKED_KINDS; kind++)
		codec_strings(codec, &request->tracking.ids[kind]);
}

static void snapshot_codec(struct codec *codec, struct control_request *request)
{
	snapshot_output_codec(codec, &request->snapshot.output);
	codec_bool(codec, &request->snapshot.has_max_size);
}

static void schedules_codec(struct codec *codec, struct control_request *request)
{
	for (int kind = 0; kind < SCHEDULE_KINDS; kind++) {
		codec_bool(codec, &request->schedules.is_given[kind]);
		codec_u64(codec, &request->schedules.amounts[kind]);
	}
}

static void map_codec(struct codec *codec, struct control_request *request)
{
	map_config_codec(codec, &request->map);
}

static void increment_codec(struct codec *codec, struct control_request *request)
{
	codec_string(codec, &request->increment.map);
	codec_string(codec, &request->increment.key);
}

static void trigger_codec(struct codec *codec, struct control_request *request)
{
	codec_optional_string(codec, &request->trigger.config.base.name);
	codec_string(codec, &request->trigger.config.directory);
	codec_strings(codec, &request->trigger.config.words);
	codec_bool(codec, &request->trigger.is_restored);
	codec_require(codec, !request->trigger.is_restored || request->trigger.config.base.name);
}

static void subscription_codec(struct codec *codec, struct control_request *request)
{
	codec_strings(codec, &request->subscription.triggers);
	codec_bool(codec, &request->subscription.json);
}

static void report_codec(struct codec *codec, struct control_request *request)
{
	codec_string(codec, &request->report.trigger);
	codec_string(codec, &request->report.session);
	codec_u64(codec, &request->report.amount);
	codec_optional_string(codec, &request->report.path);
}

static void live_codec(struct codec *codec, struct control_request *request)
{
	codec_string(codec, &request->live.session);
	codec_string(codec, &request->live.path);
	codec_u32(codec, &request->live.period);
	codec_string(codec, &request->live.address);
}

/* Serves for `address` too, which is the same member of the union. */
static void name_codec(struct codec *codec, struct control_request *request)
{
	codec_string(codec, &request->name);
}

static void session_result(struct codec *codec, struct control_reply *reply)
{
	struct session_info *info = &reply->session;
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

static void rules_result(struct codec *codec, struct control_reply *reply)
{
	codec_array(codec, reply->rules.items, reply->rules.count, changed_rule_codec);
}

static void trackers_result(struct codec *codec, struct control_reply *reply)
{
	codec_u32(codec, &reply->changed_trackers);
}

static void output_result(struct codec *codec, struct control_reply *reply)
{
	snapshot_output_codec(codec, &reply->output);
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

static void maps_result(struct codec *codec, struct control_reply *reply)
{
	struct map_values *maps = &reply->maps;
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

static void triggers_result(struct codec *codec, struct control_reply *reply)
{
	struct trigger_configs *configs = &reply->triggers.configs;
	codec_array(codec, configs->items, configs->count, named_trigger_codec);
	codec_u64(codec, &reply->triggers.lost);
}

static void names_result(struct codec *codec, struct control_reply *reply)
{
	codec_strings(codec, &reply->names);
}

/* These two serve for both `name` and `path`, which are the same member of the union. */
static void string_result(struct codec *codec, struct control_reply *reply)
{
	codec_string(codec, &reply->name);
}

static void optional_string_result(struct codec *codec, struct control_reply *reply)
{
	codec_optional_string(codec, &reply->name);
}

/* A kind has no row if it has neither arguments nor a result. */
static const struct {
	void (*arguments)(struct codec *codec, struct control_request *request);
	void (*result)(struct codec *codec, struct control_reply *reply);
} formats[REQUEST_KINDS] = {
	[REQUEST_DESCRIBE] = { NULL, session_result },
	[REQUEST_DESTROY] = { NULL, optional_string_result },
	[REQUEST_ROTATE] = { NULL, string_result },
	[REQUEST_ENABLE_CHANNELS] = { channels_codec, names_result },
	[REQUEST_DISABLE_CHANNELS] = { channels_codec, NULL },
	[REQUEST_ADD_CONTEXTS] = { contexts_codec, NULL },
	[REQUEST_ENABLE_RULES] = { rules_codec, rules_result },
	[REQUEST_DISABLE_RULES] = { rules_codec, rules_result },
	[REQUEST_TRACK] = { tracking_codec, trackers_result },
	[REQUEST_UNTRACK] = { tracking_codec, trackers_result },
	[REQUEST_SNAPSHOT] = { snapshot_codec, string_result },
	[REQUEST_ADD_SNAPSHOT_OUTPUT] = { snapshot_codec, output_result },
	[REQUEST_REMOVE_SNAPSHOT_OUTPUT] = { snapshot_codec, output_result },
	[REQUEST_GET_SNAPSHOT_OUTPUT] = { NULL, output_result },
	[REQUEST_ENABLE_SCHEDULES] = { schedules_codec, NULL },
	[REQUEST_DISABLE_SCHEDULES] = { schedules_codec, NULL },
	[REQUEST_ADD_MAP] = { map_codec, string_result },
	[REQUEST_READ_MAPS] = { NULL, maps_result },
	[REQUEST_INCREMENT] = { increment_codec, NULL },
	[REQUEST_ADD_TRIGGER] = { trigger_codec, optional_string_result },
	[REQUEST_REMOVE_TRIGGER] = { name_codec, NULL },
	[REQUEST_LIST_TRIGGERS] = { NULL, triggers_result },
	[REQUEST_SUBSCRIBE] = { subscription_codec, NULL },
	[REQUEST_REPORT_CONDITION] = { report_codec, NULL },
	[REQUEST_SERVE_LIVE] = { live_codec, NULL },
	[REQUEST_CHECK_LIVE_ADDRESS] = { name_codec, NULL },
};

void control_request_codec(struct codec *codec, struct control_request *request)
{
	codec_bounded(codec, &request->kind, REQUEST_KINDS - 1);
	codec_bool(codec, &request->is_unattended);
	if (formats[request->kind].arguments)
		formats[request->kind].arguments(codec, request);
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
	} else if (formats[reply->kind].result) {
		formats[reply->kind].result(codec, reply);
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
