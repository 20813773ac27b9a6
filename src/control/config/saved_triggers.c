/*
 * Each element becomes the words that `weft add-trigger` would take for it, and that command's own
 * parser checks them. An element that is not known here is left unused, so the caller refuses it.
 */
#include "control/config/saved_triggers.h"

#include <stdlib.h>

#include "control/config/trigger_config.h"
#include "control/config/trigger_store.h"

static void add_option(struct strings *words, const char *option, const char *value)
{
	if (value)
		*array_push(words->items, words->count) = xasprintf("--%s=%s", option, value);
}

/* Adds an option whose value is the text of a child, if there is such a child. */
static void copy_option(struct strings *words, const char *option, struct xml_element *parent,
			const char *child)
{
	add_option(words, option, xml_take_text(parent, child));
}

static const char *text_or_empty(struct xml_element *parent, const char *child)
{
	const char *text = xml_take_text(parent, child);
	return text ? text : "";
}

/* The XML parser limits the nesting of elements, and so the depth of this recursion. */
static void format_capture(struct text *out, struct xml_element *expression)
{
	struct xml_element *element;
	if ((element = xml_take(expression, "event_expr_payload_field"))) {
		text_puts(out, text_or_empty(element, "name"));
	} else if ((element = xml_take(expression, "event_expr_channel_context_field"))) {
		text_printf(out, "$ctx.%s", text_or_empty(element, "name"));
	} else if ((element = xml_take(expression, "event_expr_app_specific_context_field"))) {
		text_printf(out, "$app.%s:%s", text_or_empty(element, "provider_name"),
			    text_or_empty(element, "type_name"));
	} else if ((element = xml_take(expression, "event_expr_array_field_element"))) {
		format_capture(out, xml_take(element, "event_expr"));
		text_printf(out, "[%s]", text_or_empty(element, "index"));
	}
}

static void add_log_level(struct strings *words, struct xml_element *rule)
{
	copy_option(words, "log-level", xml_take(rule, "log_level_rule_exactly"), "level");
	copy_option(words, "loglevel", xml_take(rule, "log_level_rule_at_least_as_severe_as"),
		    "level");
}

static char *format_kernel_location(struct xml_element *location)
{
	struct xml_element *symbol = xml_take(location, "kernel_probe_location_symbol_offset");
	struct xml_element *element = symbol ? symbol :
					       xml_take(location, "kernel_probe_location_address");
	const char *number = text_or_empty(element, symbol ? "offset" : "address");
	unsigned long long value = strtoull(number, NULL, 0);
	return !symbol ? xasprintf("0x%llx", value) :
	       value   ? xasprintf("%s+0x%llx", text_or_empty(symbol, "name"), value) :
			 xstrdup(text_or_empty(symbol, "name"));
}

static char *format_user_location(struct xml_element *location)
{
	struct xml_element *marker = xml_take(location, "userspace_probe_location_tracepoint");
	struct xml_element *element =
		marker ? marker : xml_take(location, "userspace_probe_location_function");
	xml_mark_all_used(xml_take(element, "userspace_probe_location_lookup_method"));
	xml_take(element, "instrumentation_type");
	scoped_free char *path = xstrdup(text_or_empty(element, "binary_path"));
	scoped_free char *provider = marker ? xstrdup(text_or_empty(element, "provider_name")) :
					      NULL;
	scoped_free char *name = xstrdup(text_or_empty(element, marker ? "probe_name" : "name"));
	return user_location_format(&(struct user_location){ path, provider, name });
}

static void add_rule(struct strings *words, struct xml_element *parent)
{
	scoped_free char *location = NULL;
	struct xml_element *rule;
	if ((rule = xml_take(parent, "event_rule_user_tracepoint"))) {
		add_option(words, "type", "user");
	} else if ((rule = xml_take(parent, "event_rule_kernel_tracepoint"))) {
		add_option(words, "type", "kernel");
	} else if ((rule = xml_take(parent, "event_rule_kernel_syscall"))) {
		const char *site = text_or_empty(rule, "emission_site");
		scoped_free char *type = xasprintf("syscall:%s", site);
		add_option(words, "type", type);
	} else if ((rule = xml_take(parent, "event_rule_kernel_kprobe"))) {
		add_option(words, "type", "kprobe");
		location = format_kernel_location(xml_take(rule, "kernel_probe_location"));
	} else if ((rule = xml_take(parent, "event_rule_kernel_uprobe"))) {
		add_option(words, "type", "uprobe");
		location = format_user_location(xml_take(rule, "userspace_probe_location"));
	}
	add_option(words, "location", location);
	copy_option(words, "event-name", rule, "event_name");
	copy_option(words, "name", rule, "name_pattern");
	copy_option(words, "filter", rule, "filter_expression");
	add_log_level(words, xml_take(rule, "log_level_rule"));
	struct xml_element *exclusions = xml_take(rule, "name_pattern_exclusions");
	for (const char *text; (text = xml_take_text(exclusions, "name_pattern_exclusion"));)
		add_option(words, "exclude-name", text);
}

static void add_condition(struct strings *words, struct xml_element *parent)
{
	static const char *const elements[CONDITIONS] = {
		[CONDITION_EVENT] = "condition_event_rule_matches",
		[CONDITION_USAGE_HIGH] = "condition_buffer_usage_high",
		[CONDITION_USAGE_LOW] = "condition_buffer_usage_low",
		[CONDITION_CONSUMED] = "condition_session_consumed_size",
		[CONDITION_ROTATION_STARTS] = "condition_session_rotation_ongoing",
		[CONDITION_ROTATION_FINISHES] = "condition_session_rotation_completed",
	};
	struct xml_element *condition = NULL;
	for (int kind = CONDITION_EVENT; kind < CONDITIONS && !condition; kind++)
		if ((condition = xml_take(parent, elements[kind])))
			add_option(words, "condition", condition_names[kind]);
	add_rule(words, xml_take(condition, "event_rule"));
	struct xml_element *captures = xml_take(condition, "capture_descriptors");
	for (struct xml_element *capture; (capture = xml_take(captures, "event_expr"));) {
		scoped_text struct text expression = { 0 };
		format_capture(&expression, capture);
		add_option(words, "capture", text_string(&expression));
	}
	copy_option(words, "session", condition, "session_name");
	copy_option(words, "channel", condition, "channel_name");
	const char *domain = xml_take_text(condition, "domain");
	add_option(words, "domain",
		   string_equal(domain, "UST")	  ? domain_names[DOMAIN_APPLICATIONS] :
		   string_equal(domain, "KERNEL") ? domain_names[DOMAIN_KERNEL] :
						    domain);
	copy_option(words, "threshold-size", condition, "threshold_bytes");
	copy_option(words, "threshold-ratio", condition, "threshold_ratio");
}

static void add_rate_policy(struct strings *words, struct xml_element *policy)
{
	const char *every = xml_take_text(xml_take(policy, "rate_policy_every_n"), "interval");
	const char *once = xml_take_text(xml_take(policy, "rate_policy_once_after_n"), "threshold");
	scoped_free char *text = once ? xasprintf("once-after:%s", once) :
				 every && strcmp(every, "1") != 0 ? xasprintf("every:%s", every) :
								    NULL;
	add_option(words, "rate-policy", text);
}

static void add_snapshot_output(struct strings *words, struct xml_element *output)
{
	xml_take(output, "session_name");
	static const char *const options[][2] = { { "name", "name" },
						  { "max-size", "max_size" },
						  { "url", "ctrl_url" },
						  { "data-url", "data_url" } };
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		const char *text = text_or_empty(output, options[i][1]);
		if (*text)
			add_option(words, options[i][0], text);
	}
}

/*
 * Adds the words for a trigger's actions. Their sessions' names go to `operands`, since those come
 * after all the options.
 */
static void add_actions(struct strings *words, struct strings *operands, struct xml_element *parent)
{
	static const char *const elements[ACTION_KINDS] = {
		[ACTION_NOTIFY] = "action_notify",
		[ACTION_START] = "action_start_session",
		[ACTION_STOP] = "action_stop_session",
		[ACTION_ROTATE] = "action_rotate_session",
		[ACTION_SNAPSHOT] = "action_snapshot_session",
		[ACTION_INCREMENT] = "action_increment_map_value",
	};
	struct xml_element *list = xml_take(parent, "action_list");
	for (struct xml_element *item; (item = xml_take(list, "action"));)
		add_actions(words, operands, item);
	for (int kind = 0; kind < ACTION_KINDS; kind++) {
		struct xml_element *action = elements[kind] ? xml_take(parent, elements[kind]) :
							      NULL;
		if (!action)
			continue;
		add_option(words, "action", action_name(kind, SYNTAX_ADD_TRIGGER));
		if (kind == ACTION_INCREMENT)
			copy_option(words, "session", action, "session_name");
		else if (kind != ACTION_NOTIFY)
			strings_add(operands, text_or_empty(action, "session_name"));
		copy_option(words, "type", action, "channel_type");
		copy_option(words, "channel", action, "channel_name");
		copy_option(words, "key", action, "key_template");
		add_snapshot_output(words, xml_take(action, "output"));
		add_rate_policy(words, xml_take(action, "rate_policy"));
	}
}

static struct error *translate(struct xml_element *element, struct strings *lines)
{
	scoped(strings_destroy) struct strings words = { 0 };
	scoped(strings_destroy) struct strings operands = { 0 };
	add_option(&words, "name", text_or_empty(element, "name"));
	add_condition(&words, xml_take(element, "condition"));
	add_actions(&words, &operands, xml_take(element, "action"));
	strings_add(&words, "--");
	for (size_t i = 0; i < operands.count; i++)
		strings_add(&words, operands.items[i]);
	*array_push(words.items, words.count) = NULL;

	const struct xml_element *unknown = xml_find_unused(element);
	if (unknown)
		return error_new("<%s> is not supported", unknown->name);
	scoped(trigger_config_destroy) struct trigger_config trigger;
	struct error *err = trigger_config_parse(&trigger, "/", words.items);
	if (err)
		return err;
	scoped_text struct text line = { 0 };
	trigger_config_to_line(&line, &trigger);
	strings_add(lines, text_string(&line));
	return NULL;
}

struct error *saved_triggers_translate(struct xml_element *triggers, struct strings *lines)
{
	for (struct xml_element *trigger; (trigger = xml_take(triggers, "trigger"));) {
		struct error *err = translate(trigger, lines);
		if (err)
			return error_advise(error_context(err, "line %lu, <trigger>",
							  trigger->line),
					    "give --no-triggers to load the sessions alone");
	}
	return NULL;
}
