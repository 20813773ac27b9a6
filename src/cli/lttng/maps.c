/* The subcommands for a session's map channels. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/document.h"
#include "cli/lttng/map_rows.h"
#include "cli/lttng/subcommands.h"

#define TYPES "user|kernel"
#define VALUE_TYPES "signed-int-max|signed-int-64|signed-int-32"
#define POLICIES "per-event|per-rule-match"
#define OWNERS "user|process"
#define DEAD_POLICIES "sum-into-shared|drop"

struct map_arguments {
	const char *type, *value_type, *policy, *ownership, *dead_policy;
	uint64_t max_keys;
};

#define AT(member) .offset = offsetof(struct map_arguments, member)

static const struct option add_options[] = {
	{ 't', "type", TYPES, option_text, AT(type) },
	{ 0, "max-key-count", "N", option_count, AT(max_keys) },
	{ 0, "value-type", VALUE_TYPES, option_text, AT(value_type) },
	{ 0, "update-policy", POLICIES, option_text, AT(policy) },
	{ 0, "buffer-ownership", OWNERS, option_text, AT(ownership) },
	{ 0, "dead-process-policy", DEAD_POLICIES, option_text, AT(dead_policy) },
	{ 0 },
};

struct error *add_map_channel_subcommand(struct invocation *invocation)
{
	struct map_arguments arguments = { .max_keys = MAP_KEYS_DEFAULT };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 1, TAKES_SESSION, { { add_options, &arguments } } });
	struct map_config map = {
		*invocation->args,
		option_choose("type", TYPES, arguments.type, &err),
		arguments.max_keys,
		option_choose("value-type", VALUE_TYPES, arguments.value_type, &err) == 2,
		option_choose("update-policy", POLICIES, arguments.policy, &err),
		option_choose("buffer-ownership", OWNERS "|system", arguments.ownership, &err) == 1,
		option_choose("dead-process-policy", DEAD_POLICIES, arguments.dead_policy, &err)
	};
	if (!err && !arguments.type)
		err = error_usage("give --type user or --type kernel");
	const struct control_request request = { REQUEST_ADD_MAP, .map = map };
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	if (!err && !(err = invocation_ask(invocation, &request, &reply)))
		invocation_print(invocation, "Map channel `%s` added to recording session `%s`.",
				 reply.name, invocation->session_name);
	return err;
}

static struct error *read_maps(struct invocation *invocation, struct control_reply *reply)
{
	struct error *err = invocation_ask(
		invocation, &(struct control_request){ .kind = REQUEST_READ_MAPS }, reply);
	uint64_t lost = err ? 0 : reply->maps.lost;
	if (lost)
		invocation_warn(invocation, error_new("%s event%s could not be counted; check the "
						      "room in the run directory",
						      count_format(lost).text, plural(lost)));
	return err;
}

static void put_row(struct text *out, const struct map_rows *rows, const struct map_row *row,
		    enum map_detail detail, bool json)
{
	const struct map_config *map = &rows->config->maps[row->of.map_index];
	struct document document = document_json_or_plain(out, json);
	document_open_object(&document, NULL);
	if (json) {
		document_text(&document, "channel", map->name);
		document_text(&document, "type", domain_names[map->domain]);
		document_text(&document, "key", row->of.key);
		document_signed(&document, "value", row->value);
		document_bool(&document, "overflow", row->has_overflowed);
	} else {
		text_printf(out, "%15" PRId64 "%s  ", row->value,
			    row->has_overflowed ? " (overflow)" : "");
		document_title(&document, "key", row->of.key);
	}
	if (detail)
		document_text(&document, "owner_type", owner_kind_names[row->of.kind]);
	if (detail && (row->of.kind == OWNER_USER || row->of.kind == OWNER_PROCESS))
		document_unsigned(&document, "owner", row->of.owner);
	if (detail == PER_CPU)
		document_unsigned(&document, "cpu", row->of.cpu);
	document_close(&document);
}

static struct error *show(struct invocation *invocation, const struct map_selection *selection)
{
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = read_maps(invocation, &reply);
	if (err)
		return err;
	const struct session_config *config = &reply.maps.config;
	unsigned per = option_choose("per", "channel|owner|cpu|part", selection->per, &err);
	for (size_t i = 0; i < selection->types.count; i++)
		option_choose("type", TYPES, selection->types.items[i], &err);
	for (char **name = selection->channels.items;
	     name < selection->channels.items + selection->channels.count; name++)
		if (!map_config_find(config, DOMAIN_KERNEL, *name) &&
		    !map_config_find(config, DOMAIN_APPLICATIONS, *name))
			error_keep_first(&err, error_new("session '%s' has no map channel '%s'",
							 config->name, *name));
	struct map_rows rows;
	map_rows_gather(&rows, &reply.maps, selection, MIN(per, PER_CPU));
	rows.by_value = option_choose("sort-by", "key|value", selection->sort_by, &err);
	rows.descends = option_choose("sort-order", "asc|desc", selection->sort_order, &err);
	map_rows_sort(&rows);
	for (size_t i = 0, shown = 0, channel = SIZE_MAX; i < rows.count; i++) {
		const struct map_row *row = &rows.items[i];
		shown = channel == row->of.map_index ? shown : 0;
		if ((selection->only_counted && !row->value && !row->has_overflowed) ||
		    shown++ >= selection->limit)
			continue;
		if (channel != row->of.map_index && !selection->json)
			invocation_print(invocation, "map channel %s (%s)",
					 config->maps[row->of.map_index].name,
					 domain_names[config->maps[row->of.map_index].domain]);
		channel = row->of.map_index;
		put_row(&invocation->out, &rows, row, MIN(per, PER_CPU), selection->json);
	}
	if (!invocation->out.length && !selection->json)
		invocation_print(
			invocation,
			config->map_count ?
				"Nothing has been counted." :
				"The session has no map channel; 'weft add-map-channel' adds one.");
	free(rows.items);
	return err;
}

static struct error *add_user(void *list, const char *value)
{
	strings_add(list, value);
	return tracked_id_parse(TRACKED_UID, value, &(uint32_t){ 0 });
}

static struct error *add_number(void *list, const char *value)
{
	strings_add(list, value);
	return option_count(&(uint64_t){ 0 }, value);
}

#undef AT
#define AT(member) .offset = offsetof(struct map_selection, member)

static const struct option show_options[] = {
	{ 'c', "channel", "NAME", option_add, AT(channels) },
	{ 0, "type", TYPES, option_add, AT(types) },
	{ 0, "key", "KEY", option_add, AT(keys) },
	{ 0, "key-glob", "PATTERN", option_add, AT(globs) },
	{ 0, "uid", "USER", add_user, AT(uids) },
	{ 0, "all-uids", NULL, option_flag, AT(kinds[OWNER_USER]) },
	{ 0, "pid", "PID", add_number, AT(pids) },
	{ 0, "all-pids", NULL, option_flag, AT(kinds[OWNER_PROCESS]) },
	{ 0, "system", NULL, option_flag, AT(kinds[OWNER_KERNEL]) },
	{ 0, "shared", NULL, option_flag, AT(kinds[OWNER_SHARED]) },
	{ 0, "cpu-id", "CPU", add_number, AT(cpus) },
	{ 0, "part-id", "CPU", add_number, AT(cpus) },
	{ 0, "non-init-values", NULL, option_flag, AT(only_counted) },
	{ 0, "per", "channel|owner|cpu", option_text, AT(per) },
	{ 0, "sort-by", "key|value", option_text, AT(sort_by) },
	{ 0, "sort-order", "asc|desc", option_text, AT(sort_order) },
	{ 0, "limit", "N", option_count, AT(limit) },
	{ 0, "json", NULL, option_flag, AT(json) },
	{ 0 },
};

struct error *show_maps_subcommand(struct invocation *invocation)
{
	struct map_selection selection = { .limit = UINT64_MAX };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 0, TAKES_SESSION, { { show_options, &selection } } });
	if (!err)
		err = show(invocation, &selection);
	struct strings *lists[] = { &selection.channels, &selection.types, &selection.keys,
				    &selection.globs,	 &selection.uids,  &selection.pids,
				    &selection.cpus };
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		strings_destroy(lists[i]);
	return err;
}

struct error *export_maps_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 'f', "format", "sqlite", .apply = option_text },
		{ 0 },
	};
	const char *format = NULL;
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 0, TAKES_SESSION, { { options, &format } } });
	option_choose("format", "sqlite", format, &err);
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	if (err || (err = read_maps(invocation, &reply)))
		return err;
	struct map_rows rows;
	map_rows_gather(&rows, &reply.maps, &(struct map_selection){ 0 }, PER_CPU);
	map_rows_export(&invocation->out, &rows);
	free(rows.items);
	return NULL;
}
