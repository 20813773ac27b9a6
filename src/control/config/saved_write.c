#include <ctype.h>
#include <stdlib.h>

#include "base/xml.h"
#include "control/config/saved.h"

static void put_kernel_place(struct xml_writer *xml, const char *location)
{
	const char *plus = strrchr(location, '+');
	scoped_free char *symbol =
		xstrndup(location, plus ? (size_t)(plus - location) : strlen(location));
	scoped_free char *number =
		xasprintf("%llu", strtoull(isdigit((unsigned char)*location) ? location :
					   plus				     ? plus + 1 :
									       "0",
					   NULL, 0));
	xml_open(xml, "probe_attributes");
	xml_put(xml, "symbol_name", isdigit((unsigned char)*location) ? NULL : symbol);
	xml_put(xml, isdigit((unsigned char)*location) ? "address" : "offset", number);
	xml_close(xml);
}

static void put_user_place(struct xml_writer *xml, const char *location)
{
	struct user_location place;
	error_destroy(user_location_parse(location, &place));
	xml_open(xml, place.provider ? "userspace_probe_tracepoint_attributes" :
				       "userspace_probe_function_attributes");
	xml_put(xml, "lookup_method", place.provider ? "SDT" : "ELF");
	xml_put(xml, "binary_path", place.path);
	xml_put(xml, place.provider ? "probe_name" : "function_name", place.symbol);
	xml_put(xml, "provider_name", place.provider);
	xml_close(xml);
	free(place.path);
}

static void put_own_options(struct xml_writer *xml, const struct rule_config *rule)
{
	xml_put(xml, "weft_event_name", rule->event_name);
	xml_put(xml, "weft_folder", rule->type == RULE_SELECTOR ? rule->directory : NULL);
	for (size_t i = 0; i < rule->fetches.count; i++)
		xml_put(xml, "weft_fetch", rule->fetches.items[i]);
	xml_put(xml, "weft_stack", stack_kinds_names[rule->stacks.kinds & STACK_BOTH]);
	xml_put(xml, "weft_unwind", rule->stacks.by_frame_pointers ? "fp" : NULL);
	if (rule->stacks.copy_size)
		xml_put_number(xml, "weft_stack_size", rule->stacks.copy_size);
}

static void put_rule(struct xml_writer *xml, const struct rule_config *rule, enum domain domain)
{
	static const char *const tests[] = { "ALL", "RANGE", "SINGLE" };
	xml_open(xml, "event");
	xml_put(xml, "name", rule->name);
	xml_put_bool(xml, "enabled", !rule->is_disabled);
	xml_put(xml, "type", saved_rule_types[rule->type]);
	xml_put(xml, "loglevel_type",
		domain == DOMAIN_APPLICATIONS || rule->level_test ? tests[rule->level_test] : NULL);
	if (rule->level_test)
		xml_put_number(xml, "loglevel", rule->level);
	xml_put(xml, "filter", rule->filter);
	if (rule->exclusions.count) {
		xml_open(xml, "exclusions");
		for (size_t i = 0; i < rule->exclusions.count; i++)
			xml_put(xml, "exclusion", rule->exclusions.items[i]);
		xml_close(xml);
	}
	if (rule->location) {
		xml_open(xml, "attributes");
		(rule->type <= RULE_FUNCTION ? put_kernel_place : put_user_place)(xml,
										  rule->location);
		xml_close(xml);
	}
	put_own_options(xml, rule);
	xml_close(xml);
}

static void put_context(struct xml_writer *xml, const char *name, enum domain domain)
{
	struct context_options choice = { 0 };
	error_destroy(contexts_parse(name, &choice));
	const struct extra_contexts *later = &choice.added.later[domain];
	scoped_free char *word = xstrdup(name);
	for (char *at = word; *at; at++)
		*at = (char)(strchr(":-", *at)	  ? '_' :
			     later->counter_count ? *at :
						    toupper((unsigned char)*at));
	xml_open(xml, "context");
	if (later->counter_count) {
		xml_open(xml, "perf");
		xml_put_number(xml, "type", later->counters->event.type);
		xml_put_number(xml, "config", (int64_t)later->counters->event.config[0]);
		xml_put(xml, "name", word);
		xml_put(xml, "weft_name", strpbrk(name, "_/") ? name : NULL);
		xml_close(xml);
	} else {
		xml_put(xml, "type", word);
	}
	xml_close(xml);
}

static void put_channel(struct xml_writer *xml, const struct channel_config *channel)
{
	xml_open(xml, "channel");
	xml_put(xml, "name", channel->name);
	xml_put_bool(xml, "enabled", !channel->is_disabled);
	xml_put(xml, "overwrite_mode", channel->overwrites ? "OVERWRITE" : "DISCARD");
	for (int i = 0; i < CHANNEL_NUMBERS; i++)
		if (channel->numbers[i] || i > CHANNEL_SUBBUFFER_COUNT)
			xml_put_number(xml, channel_number_names[i], (int64_t)channel->numbers[i]);
	xml_put(xml, "output_type", "MMAP");
	xml_open(xml, "events");
	for (size_t i = 0; i < channel->rule_count; i++)
		put_rule(xml, &channel->rules[i], channel->domain);
	xml_close(xml);
	xml_open(xml, "contexts");
	for (size_t i = 0; i < channel->contexts.count; i++)
		put_context(xml, channel->contexts.items[i], channel->domain);
	xml_close(xml);
	xml_close(xml);
}

static void put_tracker(struct xml_writer *xml, enum tracked kind, const struct numbers *ids)
{
	scoped_free char *name = xasprintf("%s" SAVED_TRACKER_SUFFIX, tracked_names[kind]);
	xml_open(xml, name);
	xml_open(xml, "process_attr_values");
	for (size_t i = 0; i < ids->count; i++) {
		xml_open(xml, tracked_names[kind]);
		xml_put_number(xml, "id", ids->items[i]);
		xml_close(xml);
	}
	xml_close(xml);
	xml_close(xml);
}

static void put_map(struct xml_writer *xml, const struct map_config *map)
{
	xml_open(xml, "weft_map_channel");
	xml_put(xml, "name", map->name);
	xml_put_number(xml, "max_key_count", (int64_t)map->max_keys);
	xml_put_bool(xml, "is_32_bit", map->is_narrow);
	xml_put_bool(xml, "counts_each_match", map->counts_each_match);
	xml_put_bool(xml, "is_per_process", map->is_per_process);
	xml_put_bool(xml, "drops_dead", map->drops_dead);
	xml_close(xml);
}

static bool uses_domain(const struct session_config *config, enum domain domain)
{
	bool uses = false;
	for (size_t i = 0; i < config->channel_count; i++)
		uses |= config->channels[i].domain == domain;
	for (size_t i = 0; i < config->map_count; i++)
		uses |= config->maps[i].domain == domain;
	for (int kind = 0; kind < TRACKED_KINDS; kind++)
		uses |= config->trackers[domain][kind].is_narrowed;
	return uses;
}

static void put_domain(struct xml_writer *xml, const struct session_config *config,
		       enum domain domain)
{
	xml_open(xml, "domain");
	xml_put(xml, "type", domain == DOMAIN_KERNEL ? "KERNEL" : "UST");
	xml_put(xml, "buffer_type", domain == DOMAIN_KERNEL ? "GLOBAL" : "PER_UID");
	xml_open(xml, "channels");
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].domain == domain)
			put_channel(xml, &config->channels[i]);
	xml_close(xml);
	xml_open(xml, "process_attr_trackers");
	for (int kind = 0; kind < TRACKED_KINDS; kind++)
		if (config->trackers[domain][kind].is_narrowed)
			put_tracker(xml, kind, &config->trackers[domain][kind].ids);
	xml_close(xml);
	for (size_t i = 0; i < config->map_count; i++)
		if (config->maps[i].domain == domain)
			put_map(xml, &config->maps[i]);
	xml_close(xml);
}

static void put_schedule(struct xml_writer *xml, const char *kind, const char *unit,
			 uint64_t amount)
{
	if (!amount)
		return;
	xml_open(xml, kind);
	xml_put_number(xml, unit, (int64_t)amount);
	xml_close(xml);
}

static void put_attributes(struct xml_writer *xml, const struct session_config *config)
{
	xml_open(xml, "attributes");
	xml_put(xml, "snapshot_mode", config->mode == MODE_SNAPSHOT ? "true" : NULL);
	if (config->mode == MODE_LIVE)
		xml_put_number(xml, "live_timer_interval", (int64_t)config->live_timer);
	xml_put(xml, "weft_live_address", config->live_address);
	if (config->rotation_timer || config->rotation_size) {
		xml_open(xml, "rotation_schedules");
		put_schedule(xml, "periodic", "time_us", config->rotation_timer);
		put_schedule(xml, "size_threshold", "bytes", config->rotation_size);
		xml_close(xml);
	}
	xml_close(xml);
}

static void put_destination(struct xml_writer *xml, const char *path)
{
	xml_open(xml, "consumer_output");
	xml_put_bool(xml, "enabled", true);
	xml_open(xml, "destination");
	xml_put(xml, "path", path);
	xml_close(xml);
	xml_close(xml);
}

static void put_output(struct xml_writer *xml, const struct session_config *config)
{
	xml_open(xml, "output");
	if (config->path) {
		put_destination(xml, config->path);
	} else {
		xml_open(xml, "snapshot_outputs");
		xml_open(xml, "output");
		xml_put(xml, "name", config->snapshots.name);
		xml_put_number(xml, "max_size", (int64_t)config->snapshots.max_size);
		put_destination(xml, config->snapshots.path);
		xml_close(xml);
		xml_close(xml);
	}
	xml_close(xml);
}

struct error *saved_write(struct text *out, const struct session_config *config, bool is_started,
			  const struct strings *triggers)
{
	struct xml_writer xml = { .out = out };
	text_puts(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
	xml_open(&xml, "sessions");
	xml_open(&xml, "session");
	xml_put(&xml, "name", config->name);
	xml_open(&xml, "domains");
	for (int domain = DOMAINS; domain-- > 0;)
		if (uses_domain(config, domain))
			put_domain(&xml, config, domain);
	xml_close(&xml);
	xml_put_bool(&xml, "started", is_started);
	put_attributes(&xml, config);
	if (config->path || config->snapshots.path)
		put_output(&xml, config);
	xml_close(&xml);
	for (size_t i = 0; i < triggers->count; i++)
		xml_put(&xml, "weft_trigger", triggers->items[i]);
	xml_close(&xml);
	return xml.has_failed ? error_new("session '%s' has a path or a rule with a control "
					  "character, or that is not UTF-8, which XML cannot hold",
					  config->name) :
				NULL;
}
