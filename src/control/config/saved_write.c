/* Writes a session in LTTng's XML format. */
#include <ctype.h>
#include <stdlib.h>

#include "base/document.h"
#include "control/config/saved.h"

static void put_kernel_location(struct document *xml, const char *location)
{
	const char *plus = strrchr(location, '+');
	scoped_free char *symbol =
		xstrndup(location, plus ? (size_t)(plus - location) : strlen(location));
	scoped_free char *number =
		xasprintf("%llu", strtoull(isdigit((unsigned char)*location) ? location :
					   plus				     ? plus + 1 :
									       "0",
					   NULL, 0));
	document_open_object(xml, "probe_attributes");
	document_text(xml, "symbol_name", isdigit((unsigned char)*location) ? NULL : symbol);
	document_text(xml, isdigit((unsigned char)*location) ? "address" : "offset", number);
	document_close(xml);
}

static void put_user_location(struct document *xml, const char *location)
{
	struct user_location parts;
	error_destroy(user_location_parse(location, &parts));
	document_open_object(xml, parts.provider ? "userspace_probe_tracepoint_attributes" :
						   "userspace_probe_function_attributes");
	document_text(xml, "lookup_method", parts.provider ? "SDT" : "ELF");
	document_text(xml, "binary_path", parts.path);
	document_text(xml, parts.provider ? "probe_name" : "function_name", parts.symbol);
	document_text(xml, "provider_name", parts.provider);
	document_close(xml);
	free(parts.path);
}

static void put_weft_options(struct document *xml, const struct rule_config *rule)
{
	document_text(xml, "weft_event_name", rule->event_name);
	document_text(xml, "weft_folder", rule->type == RULE_SELECTOR ? rule->directory : NULL);
	for (size_t i = 0; i < rule->fetches.count; i++)
		document_text(xml, "weft_fetch", rule->fetches.items[i]);
	document_text(xml, "weft_stack", stack_kinds_names[rule->stacks.kinds & STACK_BOTH]);
	document_text(xml, "weft_unwind", rule->stacks.by_frame_pointers ? "fp" : NULL);
	if (rule->stacks.copy_size)
		document_signed(xml, "weft_stack_size", rule->stacks.copy_size);
}

static void put_rule(struct document *xml, const struct rule_config *rule, enum domain domain)
{
	static const char *const tests[] = { "ALL", "RANGE", "SINGLE" };
	document_open_object(xml, "event");
	document_text(xml, "name", rule->name);
	document_bool(xml, "enabled", !rule->is_disabled);
	document_text(xml, "type", saved_rule_types[rule->type]);
	document_text(xml, "loglevel_type",
		      domain == DOMAIN_APPLICATIONS || rule->level_test ? tests[rule->level_test] :
									  NULL);
	if (rule->level_test)
		document_signed(xml, "loglevel", rule->level);
	document_text(xml, "filter", rule->filter);
	if (rule->exclusions.count) {
		document_open_list(xml, "exclusions");
		for (size_t i = 0; i < rule->exclusions.count; i++)
			document_text(xml, "exclusion", rule->exclusions.items[i]);
		document_close(xml);
	}
	if (rule->location) {
		document_open_object(xml, "attributes");
		(rule->type <= RULE_FUNCTION ? put_kernel_location :
					       put_user_location)(xml, rule->location);
		document_close(xml);
	}
	put_weft_options(xml, rule);
	document_close(xml);
}

static void put_context(struct document *xml, const char *name, enum domain domain)
{
	struct context_options choice = { 0 };
	error_destroy(contexts_parse(name, &choice));
	const struct extra_contexts *later = &choice.added.extra[domain];
	scoped_free char *word = xstrdup(name);
	for (char *at = word; *at; at++)
		*at = (char)(strchr(":-", *at)	  ? '_' :
			     later->counter_count ? *at :
						    toupper((unsigned char)*at));
	document_open_object(xml, "context");
	if (later->counter_count) {
		document_open_object(xml, "perf");
		document_signed(xml, "type", later->counters->event.type);
		document_signed(xml, "config", (int64_t)later->counters->event.config[0]);
		document_text(xml, "name", word);
		document_text(xml, "weft_name", strpbrk(name, "_/") ? name : NULL);
		document_close(xml);
	} else {
		document_text(xml, "type", word);
	}
	document_close(xml);
}

static void put_channel(struct document *xml, const struct channel_config *channel)
{
	document_open_object(xml, "channel");
	document_text(xml, "name", channel->name);
	document_bool(xml, "enabled", !channel->is_disabled);
	document_text(xml, "overwrite_mode", channel->overwrites ? "OVERWRITE" : "DISCARD");
	for (int i = 0; i < CHANNEL_ATTRIBUTES; i++)
		if (channel->attributes[i] || i > CHANNEL_SUBBUFFER_COUNT)
			document_signed(xml, channel_attribute_names[i],
					(int64_t)channel->attributes[i]);
	document_text(xml, "output_type", "MMAP");
	document_open_list(xml, "events");
	for (size_t i = 0; i < channel->rule_count; i++)
		put_rule(xml, &channel->rules[i], channel->domain);
	document_close(xml);
	document_open_list(xml, "contexts");
	for (size_t i = 0; i < channel->contexts.count; i++)
		put_context(xml, channel->contexts.items[i], channel->domain);
	document_close(xml);
	document_close(xml);
}

static void put_tracker(struct document *xml, enum tracked_id kind, const struct number_list *ids)
{
	scoped_free char *name = xasprintf("%s" SAVED_TRACKER_SUFFIX, tracked_names[kind]);
	document_open_object(xml, name);
	document_open_list(xml, "process_attr_values");
	for (size_t i = 0; i < ids->count; i++) {
		document_open_object(xml, tracked_names[kind]);
		document_signed(xml, "id", ids->items[i]);
		document_close(xml);
	}
	document_close(xml);
	document_close(xml);
}

static void put_map(struct document *xml, const struct map_config *map)
{
	document_open_object(xml, "weft_map_channel");
	document_text(xml, "name", map->name);
	document_signed(xml, "max_key_count", (int64_t)map->max_keys);
	document_bool(xml, "is_32_bit", map->is_32_bit);
	document_bool(xml, "counts_each_match", map->counts_each_match);
	document_bool(xml, "is_per_process", map->is_per_process);
	document_bool(xml, "drops_dead", map->drops_dead);
	document_close(xml);
}

static bool uses_domain(const struct session_config *config, enum domain domain)
{
	bool uses = false;
	for (size_t i = 0; i < config->channel_count; i++)
		uses |= config->channels[i].domain == domain;
	for (size_t i = 0; i < config->map_count; i++)
		uses |= config->maps[i].domain == domain;
	for (int kind = 0; kind < TRACKED_KINDS; kind++)
		uses |= config->trackers[domain][kind].is_restricted;
	return uses;
}

static void put_domain(struct document *xml, const struct session_config *config,
		       enum domain domain)
{
	document_open_object(xml, "domain");
	document_text(xml, "type", domain == DOMAIN_KERNEL ? "KERNEL" : "UST");
	document_text(xml, "buffer_type", domain == DOMAIN_KERNEL ? "GLOBAL" : "PER_UID");
	document_open_list(xml, "channels");
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].domain == domain)
			put_channel(xml, &config->channels[i]);
	document_close(xml);
	document_open_list(xml, "process_attr_trackers");
	for (int kind = 0; kind < TRACKED_KINDS; kind++)
		if (config->trackers[domain][kind].is_restricted)
			put_tracker(xml, kind, &config->trackers[domain][kind].ids);
	document_close(xml);
	for (size_t i = 0; i < config->map_count; i++)
		if (config->maps[i].domain == domain)
			put_map(xml, &config->maps[i]);
	document_close(xml);
}

static void put_schedule(struct document *xml, const char *kind, const char *unit, uint64_t amount)
{
	if (!amount)
		return;
	document_open_object(xml, kind);
	document_signed(xml, unit, (int64_t)amount);
	document_close(xml);
}

static void put_attributes(struct document *xml, const struct session_config *config)
{
	document_open_object(xml, "attributes");
	document_text(xml, "snapshot_mode", config->mode == MODE_SNAPSHOT ? "true" : NULL);
	if (config->mode == MODE_LIVE)
		document_signed(xml, "live_timer_interval", (int64_t)config->live_timer);
	document_text(xml, "weft_live_address", config->live_address);
	if (config->rotation_timer || config->rotation_size) {
		document_open_list(xml, "rotation_schedules");
		put_schedule(xml, "periodic", "time_us", config->rotation_timer);
		put_schedule(xml, "size_threshold", "bytes", config->rotation_size);
		document_close(xml);
	}
	document_close(xml);
}

static void put_destination(struct document *xml, const char *path)
{
	document_open_object(xml, "consumer_output");
	document_bool(xml, "enabled", true);
	document_open_object(xml, "destination");
	document_text(xml, "path", path);
	document_close(xml);
	document_close(xml);
}

static void put_output(struct document *xml, const struct session_config *config)
{
	document_open_object(xml, "output");
	if (config->path) {
		put_destination(xml, config->path);
	} else {
		document_open_list(xml, "snapshot_outputs");
		document_open_object(xml, "output");
		document_text(xml, "name", config->snapshots.name);
		document_signed(xml, "max_size", (int64_t)config->snapshots.max_size);
		put_destination(xml, config->snapshots.path);
		document_close(xml);
		document_close(xml);
	}
	document_close(xml);
}

struct error *saved_write(struct text *out, const struct session_config *config, bool is_started,
			  const struct strings *triggers)
{
	struct document xml = { out, .format = DOCUMENT_XML };
	text_puts(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
	document_open_list(&xml, "sessions");
	document_open_object(&xml, "session");
	document_text(&xml, "name", config->name);
	document_open_list(&xml, "domains");
	for (int domain = DOMAIN_COUNT; domain-- > 0;)
		if (uses_domain(config, domain))
			put_domain(&xml, config, domain);
	document_close(&xml);
	document_bool(&xml, "started", is_started);
	put_attributes(&xml, config);
	if (config->path || config->snapshots.path)
		put_output(&xml, config);
	document_close(&xml);
	for (size_t i = 0; i < triggers->count; i++)
		document_text(&xml, "weft_trigger", triggers->items[i]);
	document_close(&xml);
	return xml.has_failed ? error_new("session '%s' has a path or a rule with a control "
					  "character, or that is not UTF-8, which XML cannot hold",
					  config->name) :
				NULL;
}
