/* Reads saved sessions, as weft and as LTTng's versions write them. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/xml.h"
#include "control/config/paths.h"
#include "control/config/saved.h"
#include "control/config/saved_triggers.h"
#include "event/level.h"

const char *const saved_rule_types[RULE_TYPES] = {
	"TRACEPOINT",	 "SYSCALL",	    "PROBE",
	"FUNCTION",	 "USERSPACE_PROBE", "WEFT_USERSPACE_FUNCTION",
	"WEFT_SELECTOR",
};

/* Reading goes on after an error, and the loader keeps the first one. */
struct loader {
	struct session_config *config;
	struct error *err;
};

static void note_error(struct loader *loader, const struct xml_element *element, struct error *err)
{
	error_keep_first(&loader->err,
			 err ? error_context(err, "line %lu, <%s>", element->line, element->name) :
			       NULL);
}

static char *read_text(struct loader *loader, struct xml_element *parent, const char *name)
{
	const char *text = xml_take_text(parent, name);
	if (!text)
		note_error(loader, parent, error_new("it has no <%s>", name));
	return xstrdup(text ? text : "");
}

static uint64_t read_number(struct loader *loader, struct xml_element *parent, const char *name,
			    uint64_t otherwise)
{
	struct xml_element *element = xml_take(parent, name);
	if (element && strcmp(text_string(&element->text), "-1") == 0)
		return UINT64_MAX;
	if (element)
		note_error(loader, element, option_count(&otherwise, text_string(&element->text)));
	return otherwise;
}

/* Returns the index of a child's text in `words`, or `otherwise` if there is no such child. */
static unsigned read_choice(struct loader *loader, struct xml_element *parent, const char *name,
			    const char *const *words, size_t count, unsigned otherwise)
{
	struct xml_element *element = xml_take(parent, name);
	for (size_t i = 0; element && i < count; i++)
		if (strcmp(text_string(&element->text), words[i]) == 0)
			return i;
	if (element)
		note_error(loader, element,
			   error_new("'%s' is not supported", text_string(&element->text)));
	return otherwise;
}

#define READ_CHOICE(loader, parent, name, otherwise, ...)                       \
	read_choice(loader, parent, name, (const char *const[]){ __VA_ARGS__ }, \
		    COUNT_OF(((const char *const[]){ __VA_ARGS__ })), otherwise)

static bool read_bool(struct loader *loader, struct xml_element *parent, const char *name,
		      bool otherwise)
{
	return READ_CHOICE(loader, parent, name, otherwise, "false", "true", "0", "1") % 2;
}

/* Ignores the children in `names`, a list with spaces. They only tune LTTng's own workings. */
static void skip_elements(struct xml_element *parent, const char *names)
{
	scoped_free char *copy = xstrdup(names);
	for (char *rest = copy; rest;)
		xml_mark_all_used(xml_take(parent, strsep(&rest, " ")));
}

static char *read_location(struct loader *loader, struct xml_element *attributes,
			   bool *ret_is_in_file)
{
	struct xml_element *kernel = xml_take(attributes, "probe_attributes"),
			   *function = xml_take(attributes, "userspace_probe_function_attributes"),
			   *marker = xml_take(attributes, "userspace_probe_tracepoint_attributes");
	kernel = kernel ? kernel : xml_take(attributes, "function_attributes");
	*ret_is_in_file = !kernel;
	if (kernel) {
		const char *symbol = xml_take_text(kernel, "symbol_name");
		unsigned long long offset = read_number(loader, kernel, "offset", 0),
				   address = read_number(loader, kernel, "address", 0);
		return !symbol || !*symbol ? xasprintf("0x%llx", address) :
		       offset		   ? xasprintf("%s+0x%llx", symbol, offset) :
					     xstrdup(symbol);
	}
	struct xml_element *user = function ? function : marker;
	if (!user)
		return NULL;
	skip_elements(user, "lookup_method");
	scoped_free char *path = read_text(loader, user, "binary_path");
	scoped_free char *name = read_text(loader, user, function ? "function_name" : "probe_name");
	scoped_free char *provider = function ? NULL : read_text(loader, user, "provider_name");
	char *location = user_location_format(&(struct user_location){ path, provider, name });
	struct user_location parts;
	note_error(loader, user, user_location_parse(location, &parts));
	free(parts.path);
	return location;
}

static void read_weft_options(struct loader *loader, struct xml_element *event,
			      struct rule_config *rule)
{
	rule->event_name = string_copy(xml_take_text(event, "weft_event_name"));
	rule->directory = string_copy(xml_take_text(event, "weft_folder"));
	const char *text;
	while ((text = xml_take_text(event, "weft_fetch")))
		strings_add(&rule->fetches, text);
	if ((text = xml_take_text(event, "weft_stack")))
		note_error(loader, event, stack_options_set_kinds(&rule->stacks, text));
	if ((text = xml_take_text(event, "weft_unwind")))
		note_error(loader, event, stack_options_set_unwinding(&rule->stacks, text));
	if ((text = xml_take_text(event, "weft_stack_size")))
		note_error(loader, event, stack_options_set_size(&rule->stacks, text));
}

static void read_rule(struct loader *loader, struct xml_element *event,
		      struct channel_config *channel)
{
	enum { KPROBE = RULE_TYPES, KRETPROBE, ALL };
	const char *types[ALL + 1] = {
		[KPROBE] = "KPROBE", [KRETPROBE] = "KRETPROBE", [ALL] = "ALL"
	};
	memcpy(types, saved_rule_types, sizeof(saved_rule_types));
	unsigned type = read_choice(loader, event, "type", types, COUNT_OF(types), RULE_TRACEPOINT);
	struct rule_config *rule = array_push(channel->rules, channel->rule_count);
	bool is_in_file;
	*rule = (struct rule_config){
		type == KPROBE	  ? RULE_PROBE :
		type == KRETPROBE ? RULE_FUNCTION :
		type == ALL	  ? RULE_TRACEPOINT :
				    type,
		read_text(loader, event, "name"),
		read_location(loader, xml_take(event, "attributes"), &is_in_file),
		string_copy(xml_take_text(event, "filter")),
		.level_test = READ_CHOICE(loader, event, "loglevel_type", LEVELS_ALL, "ALL",
					  "RANGE", "SINGLE"),
		.is_disabled = !read_bool(loader, event, "enabled", true),
		.is_new = true,
	};
	const char *level = xml_take_text(event, "loglevel");
	if (rule->level_test)
		note_error(loader, event, level_parse(level ? level : "", &rule->level));
	struct xml_element *exclusions = xml_take(event, "exclusions");
	for (const char *text; (text = xml_take_text(exclusions, "exclusion"));)
		strings_add(&rule->exclusions, text);
	read_weft_options(loader, event, rule);
	bool is_probe = rule->type >= RULE_PROBE && rule->type != RULE_SELECTOR;
	if (is_probe != (rule->location != NULL) ||
	    (is_probe && is_in_file != (rule->type >= RULE_USER_PROBE)) ||
	    (channel->domain != DOMAIN_KERNEL && rule->type != RULE_TRACEPOINT &&
	     rule->type != RULE_SELECTOR))
		note_error(loader, event,
			   error_new("its type does not suit its attributes or its domain"));
	if (type == ALL && channel->domain == DOMAIN_KERNEL) {
		rule = array_push(channel->rules, channel->rule_count);
		rule_config_copy(rule, rule - 1);
		rule->type = RULE_SYSCALL;
	}
}

/* LTTng keeps only the name of a counter's field: perf_thread_page_fault, or perf_cpu_raw_r1c_x. */
static char *read_counter(struct loader *loader, struct xml_element *perf)
{
	skip_elements(perf, "type config");
	char *name = read_text(loader, perf, "name");
	int colons = strstr(name, "_raw_r") ? 4 : 2;
	for (char *at = name; (at = strchr(at, '_')); at++)
		*at = (char)(colons-- > 0 ? ':' : strstr(name, ":raw:") ? '_' : '-');
	const char *weft_name = xml_take_text(perf, "weft_name");
	if (weft_name)
		string_set(&name, weft_name);
	return name;
}

static void read_context(struct loader *loader, struct xml_element *context,
			 struct channel_config *channel)
{
	struct xml_element *perf = xml_take(context, "perf");
	scoped_free char *name = perf			  ? read_counter(loader, perf) :
				 xml_take(context, "app") ? xstrdup("$app") :
							    read_text(loader, context, "type");
	for (char *at = name; !perf && *at; at++)
		*at = (char)tolower((unsigned char)*at);
	note_error(loader, context, channel_config_add_context(channel, name));
}

static void read_channel(struct loader *loader, struct xml_element *element, enum domain domain)
{
	scoped_free char *name = read_text(loader, element, "name");
	struct channel_config *channel = channel_config_add(loader->config, domain, name);
	channel->is_disabled = !read_bool(loader, element, "enabled", true);
	channel->overwrites = READ_CHOICE(loader, element, "overwrite_mode", channel->overwrites,
					  "DISCARD", "OVERWRITE");
	for (int i = 0; i < CHANNEL_ATTRIBUTES; i++)
		channel->attributes[i] = read_number(loader, element, channel_attribute_names[i],
						     channel->attributes[i]);
	skip_elements(element, "output_type live_timer_interval watchdog_timer_interval "
			       "allocation_policy preallocation_policy reclaim_policy");
	struct xml_element *events = xml_take(element, "events"),
			   *contexts = xml_take(element, "contexts");
	for (struct xml_element *event; (event = xml_take(events, "event"));)
		read_rule(loader, event, channel);
	for (struct xml_element *context; (context = xml_take(contexts, "context"));)
		read_context(loader, context, channel);
}

static void read_ids(struct loader *loader, struct xml_element *list, const char *item,
		     enum tracked_id kind, struct id_tracker *tracker)
{
	tracker->is_restricted |= list != NULL;
	for (struct xml_element *value; (value = xml_take(list, item));) {
		const char *text = xml_take_text(value, "id");
		text = text ? text : xml_take_text(value, "name");
		text = text ? text : xml_take_text(value, "pid");
		note_error(loader, value,
			   tracked_id_parse(kind, text ? text : "",
					    array_push(tracker->ids.items, tracker->ids.count)));
	}
}

static void read_trackers(struct loader *loader, struct xml_element *element, enum domain domain)
{
	struct id_tracker *trackers = loader->config->trackers[domain];
	struct xml_element *all = xml_take(element, "process_attr_trackers");
	for (int kind = domain != DOMAIN_KERNEL; kind < TRACKED_KINDS;
	     kind += domain == DOMAIN_KERNEL ? 1 : 2) {
		scoped_free char *name = xasprintf("%s" SAVED_TRACKER_SUFFIX, tracked_names[kind]);
		read_ids(loader, xml_take(xml_take(all, name), "process_attr_values"),
			 tracked_names[kind], kind, &trackers[kind]);
	}
	// LTTng 2.11 and earlier save their one tracker in this form.
	enum tracked_id kind = domain == DOMAIN_KERNEL ? TRACKED_PID : TRACKED_VPID;
	read_ids(loader,
		 xml_take(xml_take(xml_take(element, "trackers"), "pid_tracker"), "targets"),
		 "pid_target", kind, &trackers[kind]);
}

/* Reads a map channel in the form that LTTng 2.16 saves. */
static struct map_config read_map_channel(struct loader *loader, struct xml_element *map,
					  enum domain domain)
{
	READ_CHOICE(loader, map, "key_type", 0, "STRING");
	return (struct map_config){
		.name = read_text(loader, map, "name"),
		.domain = domain,
		.max_keys = read_number(loader, map, "max_entry_count", MAP_KEYS_DEFAULT),
		.is_32_bit = READ_CHOICE(loader, map, "value_type", 0, "SIGNED_INT_MAX",
					 "SIGNED_INT_64", "SIGNED_INT_32") == 2,
		.counts_each_match =
			READ_CHOICE(loader, map, "update_policy", 0, "PER_EVENT", "PER_RULE_MATCH"),
		.is_per_process =
			READ_CHOICE(loader, map, "buffer_ownership", 0, "PER_UID", "PER_PID"),
		.drops_dead =
			READ_CHOICE(loader, map, "dead_group_policy", 0, "SUM_INTO_SHARED", "DROP"),
	};
}

static void read_domain(struct loader *loader, struct xml_element *element)
{
	struct session_config *config = loader->config;
	enum domain domain = READ_CHOICE(loader, element, "type", DOMAIN_APPLICATIONS, "UST",
					 "KERNEL", "JUL", "LOG4J", "LOG4J2", "PYTHON");
	skip_elements(element, "buffer_type");
	struct xml_element *channels = xml_take(element, "channels");
	if (domain >= DOMAIN_COUNT) {
		if (channels && channels->child_count)
			note_error(loader, element, error_new(NO_AGENTS));
		return;
	}
	for (struct xml_element *channel; (channel = xml_take(channels, "channel"));)
		read_channel(loader, channel, domain);
	read_trackers(loader, element, domain);
	struct xml_element *maps = xml_take(element, "map_channels");
	for (struct xml_element *map; (map = xml_take(maps, "map_channel"));)
		*array_push(config->maps, config->map_count) =
			read_map_channel(loader, map, domain);
	for (struct xml_element *map; (map = xml_take(element, "weft_map_channel"));)
		*array_push(config->maps, config->map_count) = (struct map_config){
			read_text(loader, map, "name"),
			domain,
			read_number(loader, map, "max_key_count", MAP_KEYS_DEFAULT),
			read_bool(loader, map, "is_32_bit", false),
			read_bool(loader, map, "counts_each_match", false),
			read_bool(loader, map, "is_per_process", false),
			read_bool(loader, map, "drops_dead", false),
		};
}

/* Returns whether an output is enabled. It sets `*path` only if the output names a directory. */
static bool read_destination(struct loader *loader, struct xml_element *parent, char **path)
{
	struct xml_element *output = xml_take(parent, "consumer_output"),
			   *destination = xml_take(output, "destination"),
			   *net = xml_take(destination, "net_output");
	const char *text = xml_take_text(destination, "path");
	const char *url = xml_take_text(net, "control_uri");
	skip_elements(net, "data_uri");
	if (text && *text)
		note_error(loader, destination, destination_parse("/", text, path));
	if (net && (loader->config->mode != MODE_LIVE || !url || !url_is_local_relay(url)))
		note_error(loader, net, error_new(NO_RELAY));
	// LTTng saves a session that has no output with an empty path.
	bool is_empty = text && !*text;
	return output && read_bool(loader, output, "enabled", true) && !is_empty;
}

static void read_output(struct loader *loader, struct xml_element *output)
{
	struct session_config *config = loader->config;
	bool is_on = read_destination(loader, output, &config->path);
	if (config->mode == MODE_NORMAL && !is_on)
		config->mode = MODE_NO_OUTPUT;
	if (config->mode == MODE_SNAPSHOT || config->mode == MODE_NO_OUTPUT)
		free(take_ptr(&config->path));
	else if (!config->path)
		config->path = default_trace_path(config->name, config->mode == MODE_LIVE);
	struct xml_element *snapshots = xml_take(xml_take(output, "snapshot_outputs"), "output");
	if (!snapshots)
		return;
	config->snapshots = (struct snapshot_output){ read_text(loader, snapshots, "name"), NULL,
						      read_number(loader, snapshots, "max_size", 0),
						      1 };
	config->snapshots.max_size =
		config->snapshots.max_size == UINT64_MAX ? 0 : config->snapshots.max_size;
	read_destination(loader, snapshots, &config->snapshots.path);
}

static void read_session(struct loader *loader, struct xml_element *element,
			 struct saved_session *session)
{
	struct session_config *config = loader->config = &session->config;
	config->name = read_text(loader, element, "name");
	session->is_started = read_bool(loader, element, "started", false);
	skip_elements(element, "shared_memory_path");
	// LTTng saves CTF_2 if the user chose no format, so that is no reason to refuse a session.
	READ_CHOICE(loader, element, "trace_format", 0, "CTF_1_8", "CTF_2");
	struct xml_element *attributes = xml_take(element, "attributes"),
			   *schedules = xml_take(attributes, "rotation_schedules");
	config->live_timer = read_number(loader, attributes, "live_timer_interval", 0);
	config->live_address = string_copy(xml_take_text(attributes, "weft_live_address"));
	config->mode = read_bool(loader, attributes, "snapshot_mode", false) ? MODE_SNAPSHOT :
		       config->live_timer				     ? MODE_LIVE :
									       MODE_NORMAL;
	config->rotation_timer = read_number(loader, xml_take(schedules, "periodic"), "time_us", 0);
	config->rotation_size =
		read_number(loader, xml_take(schedules, "size_threshold"), "bytes", 0);
	read_output(loader, xml_take(element, "output"));
	struct xml_element *domains = xml_take(element, "domains");
	for (struct xml_element *domain; (domain = xml_take(domains, "domain"));)
		read_domain(loader, domain);
	if (!loader->err)
		note_error(loader, element, session_config_check(config));
}

struct error *saved_read(struct saved_sessions *saved, const char *bytes, size_t size,
			 bool skips_triggers)
{
	scoped(xml_destroy) struct xml_element root;
	struct loader loader = { .err = xml_parse(&root, bytes, size) };
	struct xml_element *sessions = xml_take(&root, "sessions");
	if (loader.err || !sessions)
		return loader.err ? loader.err : error_new("it has no <sessions>");
	for (struct xml_element *session; (session = xml_take(sessions, "session"));)
		read_session(&loader, session, array_push(saved->sessions, saved->count));
	for (const char *line; (line = xml_take_text(sessions, "weft_trigger"));)
		if (!skips_triggers)
			strings_add(&saved->triggers, line);
	struct xml_element *foreign = xml_take(sessions, "triggers");
	if (skips_triggers)
		xml_mark_all_used(foreign);
	else
		error_keep_first(&loader.err, saved_triggers_translate(foreign, &saved->triggers));
	const struct xml_element *unknown = xml_find_unused(&root);
	if (unknown)
		note_error(&loader, unknown, error_new("this element is not supported here"));
	return loader.err;
}

void saved_sessions_destroy(struct saved_sessions *saved)
{
	for (size_t i = 0; i < saved->count; i++)
		session_config_destroy(&saved->sessions[i].config);
	free(saved->sessions);
	strings_destroy(&saved->triggers);
}
