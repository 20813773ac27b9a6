#include "control/config/trigger_config.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/nearest_name.h"
#include "control/config/config_codec.h"
#include "control/config/paths.h"
#include "event/level.h"

const char *const condition_names[CONDITIONS] = {
	"",
	"event-rule-matches",
	"channel-buffer-usage-ge",
	"channel-buffer-usage-le",
	"session-consumed-size-ge",
	"session-rotation-starts",
	"session-rotation-finishes",
};

/* An option belongs to the condition or action before it. */
struct trigger_parser {
	struct trigger_config *trigger;
	struct rule_parser rules;
	bool is_in_condition;
};

static struct action *latest_action(const struct trigger_parser *parser)
{
	struct trigger_config *trigger = parser->trigger;
	return trigger->base.action_count && !parser->is_in_condition ?
		       &trigger->base.actions[trigger->base.action_count - 1] :
		       NULL;
}

static bool is_in_action(const struct trigger_parser *parser, enum action_kind kind)
{
	return latest_action(parser) && latest_action(parser)->kind == kind;
}

static bool is_in_conditions(const struct trigger_parser *parser, enum condition first,
			     enum condition last)
{
	return parser->is_in_condition && parser->trigger->condition >= first &&
	       parser->trigger->condition <= last;
}

static struct error *refuse_misplaced(const char *option, const char *owner)
{
	return error_usage("--%s is for %s; give it after that", option, owner);
}

static struct error *set_condition(void *argument, const char *value)
{
	struct trigger_parser *parser = argument;
	parser->is_in_condition = true;
	if (parser->trigger->condition)
		return error_usage("a trigger has one --condition");
	struct nearest_name nearest = { .typed = value };
	for (enum condition condition = CONDITION_EVENT; condition < CONDITIONS; condition++) {
		if (strcmp(value, condition_names[condition]) == 0) {
			parser->trigger->condition = condition;
			return NULL;
		}
		nearest_consider(&nearest, condition_names[condition]);
	}
	return nearest_advise(&nearest, error_usage("'%s' is not a condition", value),
			      "'weft add-trigger --help' lists them");
}

static struct error *add_action(void *argument, const char *value)
{
	struct trigger_parser *parser = argument;
	parser->is_in_condition = false;
	return trigger_add_action(&parser->trigger->base, SYNTAX_ADD_TRIGGER, value);
}

static struct error *set_name(void *argument, const char *value)
{
	struct trigger_parser *parser = argument;
	bool is_rule = is_in_conditions(parser, CONDITION_EVENT, CONDITION_EVENT) &&
		       !parser->rules.count;
	string_set(is_rule				 ? &parser->rules.common.name :
		   is_in_action(parser, ACTION_SNAPSHOT) ? &latest_action(parser)->snapshot.name :
							   &parser->trigger->base.name,
		   value);
	return is_rule ? NULL :
			 name_check(is_in_action(parser, ACTION_SNAPSHOT) ? "snapshot" : "trigger",
				    value);
}

static struct trigger_target *latest_target(struct trigger_parser *parser)
{
	return is_in_action(parser, ACTION_INCREMENT) ? &latest_action(parser)->target :
	       is_in_conditions(parser, CONDITION_USAGE_HIGH, CONDITIONS) ?
							&parser->trigger->target :
							NULL;
}

static struct error *set_session(void *parser, const char *value)
{
	if (!latest_target(parser))
		return refuse_misplaced("session", "a session's condition or incr-map-value");
	string_set(&latest_target(parser)->session, value);
	return name_check("session", value);
}

static struct error *set_channel(void *parser, const char *value)
{
	if (!latest_target(parser))
		return refuse_misplaced("channel", "a channel's condition or incr-map-value");
	string_set(&latest_target(parser)->channel, value);
	return NULL;
}

static struct error *set_domain(void *parser, const char *value)
{
	if (!latest_target(parser))
		return refuse_misplaced("domain", "a channel's condition");
	for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
		latest_target(parser)->domains = DOMAIN_BIT(domain);
		if (strcmp(value, domain_names[domain]) == 0)
			return NULL;
	}
	return error_usage("the domain '%s' is not supported; use user or kernel", value);
}

static struct error *set_threshold_size(void *argument, const char *value)
{
	struct trigger_parser *parser = argument;
	if (!is_in_conditions(parser, CONDITION_USAGE_HIGH, CONDITION_CONSUMED))
		return refuse_misplaced("threshold-size", "a condition on a size");
	struct error *err = size_parse(value, &parser->trigger->threshold_size);
	return err || parser->trigger->threshold_size != UINT64_MAX ?
		       err :
		       error_usage("'%s' is too large", value);
}

static struct error *set_threshold_ratio(void *argument, const char *value)
{
	struct trigger_parser *parser = argument;
	if (!is_in_conditions(parser, CONDITION_USAGE_HIGH, CONDITION_USAGE_LOW))
		return refuse_misplaced("threshold-ratio", "a condition on a buffer's usage");
	char *end;
	double ratio = parser->trigger->threshold_ratio = strtod(value, &end);
	return *value && !*end && ratio >= 0 && ratio <= 1 ?
		       NULL :
		       error_usage("'%s' is not a ratio from 0 to 1", value);
}

static struct error *set_rule_type(struct trigger_parser *parser, const char *value)
{
	static const struct {
		const char *name;
		enum rule_type type;
		enum phase phase;
	} types[] = {
		{ "tracepoint", RULE_TRACEPOINT, PHASE_INSTANT },
		{ "syscall", RULE_SYSCALL, PHASE_INSTANT },
		{ "syscall:entry+exit", RULE_SYSCALL, PHASE_INSTANT },
		{ "syscall:entry", RULE_SYSCALL, PHASE_ENTRY },
		{ "syscall:exit", RULE_SYSCALL, PHASE_EXIT },
		{ "kprobe", RULE_PROBE, PHASE_INSTANT },
		{ "kretprobe", RULE_FUNCTION, PHASE_INSTANT },
		{ "uprobe", RULE_USER_PROBE, PHASE_INSTANT },
		{ "uretprobe", RULE_USER_FUNCTION, PHASE_INSTANT },
	};
	bool is_user = strcmp(value, "user") == 0 || strcmp(value, "user:tracepoint") == 0;
	const char *name =
		is_user || strcmp(value, "kernel") == 0 ?
			"tracepoint" :
			value + (text_has_prefix(value, "kernel:") ? strlen("kernel:") : 0);
	parser->trigger->target.domains = DOMAIN_BIT(is_user ? DOMAIN_APPLICATIONS : DOMAIN_KERNEL);
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		parser->rules.common.type = types[i].type;
		parser->rules.common.phase = types[i].phase;
		if (strcmp(name, types[i].name) == 0)
			return NULL;
	}
	return error_usage("the rule type '%s' is not supported; use user, kernel, "
			   "syscall[:entry|:exit], kprobe, kretprobe, uprobe or uretprobe",
			   value);
}

/* -t means --threshold-size after a condition on a size, and --type everywhere else. */
static struct error *set_type(void *parser, const char *value)
{
	return is_in_action(parser, ACTION_INCREMENT) ?
		       set_domain(parser, value) :
	       is_in_conditions(parser, CONDITION_USAGE_HIGH, CONDITION_CONSUMED) ?
		       set_threshold_size(parser, value) :
	       is_in_conditions(parser, CONDITION_EVENT, CONDITION_EVENT) ?
		       set_rule_type(parser, value) :
		       refuse_misplaced("type", "event-rule-matches or incr-map-value");
}

static struct error *set_levels(void *argument, const char *value)
{
	struct rule_config *rule = rule_parser_latest(&((struct trigger_parser *)argument)->rules);
	const char *dots = strstr(value, "..");
	scoped_free char *level =
		xstrndup(value, dots && !dots[2] ? (size_t)(dots - value) : strlen(value));
	rule->level_test = !dots ? LEVELS_ONLY : *level ? LEVELS_AT_LEAST : LEVELS_ALL;
	return rule->level_test ? level_parse(level, &rule->level) : NULL;
}

static struct error *set_location(void *parser, const char *value)
{
	string_set(&((struct trigger_parser *)parser)->rules.common.location, value);
	return NULL;
}

static struct error *add_capture(void *parser, const char *value)
{
	return trigger_add_capture(&((struct trigger_parser *)parser)->trigger->base, value);
}

static struct error *set_policy(void *parser, const char *value)
{
	struct action *action = latest_action(parser);
	if (!action || action->kind == ACTION_INCREMENT)
		return refuse_misplaced("rate-policy", "an action other than incr-map-value");
	string_set(&action->policy_text, value);
	return rate_policy_parse(value, &action->policy);
}

static struct error *set_max_size(void *parser, const char *value)
{
	return is_in_action(parser, ACTION_SNAPSHOT) ?
		       size_parse(value, &latest_action(parser)->snapshot.max_size) :
		       refuse_misplaced("max-size", "snapshot-session");
}

static struct error *set_path(void *argument, const char *value)
{
	struct trigger_parser *parser = argument;
	return is_in_action(parser, ACTION_SNAPSHOT) ?
		       destination_parse(parser->trigger->directory, value,
					 &latest_action(parser)->snapshot.path) :
		       refuse_misplaced("path", "snapshot-session");
}

static struct error *set_key(void *parser, const char *value)
{
	if (!is_in_action(parser, ACTION_INCREMENT))
		return refuse_misplaced("key", "incr-map-value");
	string_set(&latest_action(parser)->key, value);
	return NULL;
}

struct error *option_owner_uid(void *unused UNUSED, const char *value)
{
	uint32_t uid;
	struct error *err = tracked_id_parse(TRACKED_UID, value, &uid);
	return err || uid == geteuid() ? err :
					 error_usage("--owner-uid is not supported for another "
						     "user; run the command as that user");
}

static const struct option trigger_options[] = {
	{ 'n', "name", "NAME", .apply = set_name },
	{ 0, "owner-uid", "UID", .apply = option_owner_uid },
	{ 0, "condition", "CONDITION", .apply = set_condition },
	{ 0, "action", "ACTION", .apply = add_action },
	{ 't', "type", "TYPE", .apply = set_type },
	{ 'l', "log-level", "LEVEL[..]", .apply = set_levels },
	{ 'L', "location", "PLACE", .apply = set_location },
	{ 0, "capture", "EXPR", .apply = add_capture },
	{ 's', "session", "NAME", .apply = set_session },
	{ 'c', "channel", "NAME", .apply = set_channel },
	{ 'd', "domain", "user|kernel", .apply = set_domain },
	{ 0, "threshold-size", "SIZE", .apply = set_threshold_size },
	{ 'r', "threshold-ratio", "RATIO", .apply = set_threshold_ratio },
	{ 0, "rate-policy", "POLICY", .apply = set_policy },
	{ 'm', "max-size", "SIZE", .apply = set_max_size },
	{ 0, "path", "DIR", .apply = set_path },
	{ 0, "url", "URL", .apply = set_path },
	{ 'k', "key", "TEMPLATE", .apply = set_key },
	{ 0, "ctrl-url", "URL", .refusal = NO_RELAY },
	{ 0, "data-url", "URL", .refusal = NO_RELAY },
	{ 0 },
};

char *map_key_expand(const char *template, const struct event_type *type)
{
	static const char event[] = "{event_name}", provider[] = "{provider_name}";
	scoped_text struct text key = { 0 };
	for (const char *at = template; *at; at++) {
		if (type && text_has_prefix(at, event)) {
			text_puts(&key, type->name);
			at += strlen(event) - 1;
		} else if (type && !type->selectors && text_has_prefix(at, provider)) {
			text_add(&key, type->name, strcspn(type->name, ":"));
			at += strlen(provider) - 1;
		} else if (strchr("{}", *at) && *at != at[1]) {
			return NULL;
		} else {
			at += strchr("{}", *at) != NULL;
			text_putc(&key, *at);
		}
	}
	text_string(&key);
	return text_take(&key);
}

static struct error *check_increment(const struct trigger_config *trigger,
				     const struct action *action)
{
	const struct trigger_target *map = &action->target;
	if (!map->session || !map->channel || !map->domains || !action->key || !*action->key)
		return error_usage("incr-map-value needs --session, --channel, --type and --key");
	bool is_event = trigger->condition == CONDITION_EVENT,
	     is_kernel = map->domains == DOMAIN_BIT(DOMAIN_KERNEL);
	if (is_event ? !(map->domains & trigger->target.domains) : is_kernel)
		return error_usage("this condition counts in a map channel of --type %s",
				   domain_names[!is_kernel]);
	struct event_type example = { .name = "a:b", .selectors = is_kernel ? "" : NULL };
	scoped_free char *key = map_key_expand(action->key, is_event ? &example : NULL);
	return key ? NULL :
		     error_usage("the key '%s' can have %s{{ and }} for braces", action->key,
				 !is_event ? "only " :
				 is_kernel ? "only {event_name}, and " :
					     "only {event_name}, {provider_name}, and ");
}

static struct error *take_rule(struct trigger_parser *parser)
{
	struct trigger_config *trigger = parser->trigger;
	struct rule_config *rule = &trigger->rule;
	if (parser->rules.count > 1 || (parser->rules.count && trigger->target.domains))
		return error_usage("a trigger has one rule: one -e, or --type");
	rule_config_copy(rule, rule_parser_latest(&parser->rules));
	string_set(&rule->directory, trigger->directory);
	if (parser->rules.count)
		return selector_domains(rule->name, &trigger->target.domains);
	if (!trigger->target.domains)
		return error_usage("event-rule-matches needs --type, or -e");
	bool is_probe = rule->type >= RULE_PROBE;
	if (is_probe ? !rule->location || rule->name : rule->location || rule->event_name)
		return error_usage(
			is_probe ? "a probe needs --location, and is named by --event-name" :
				   "--location and --event-name are for probes");
	if (trigger->target.domains == DOMAIN_BIT(DOMAIN_KERNEL) && rule->level_test)
		return error_usage("the kernel's events have no levels");
	if (!rule->name)
		rule->name = xstrdup(!is_probe	      ? "*" :
				     rule->event_name ? rule->event_name :
							rule->location);
	return NULL;
}

static struct error *check_condition(struct trigger_parser *parser)
{
	struct trigger_config *trigger = parser->trigger;
	const struct trigger_target *target = &trigger->target;
	enum condition condition = trigger->condition =
		!trigger->condition && parser->rules.count ? CONDITION_EVENT : trigger->condition;
	if (condition <= CONDITION_EVENT)
		return condition ? take_rule(parser) :
				   error_usage("a trigger needs a --condition, or -e");
	if (parser->rules.count || trigger->base.captures.count ||
	    !rule_config_equals(&parser->rules.common, &(struct rule_config){ 0 }))
		return error_usage("%s takes no rule, filter or capture",
				   condition_names[condition]);
	int thresholds = (trigger->threshold_size != UINT64_MAX) + (trigger->threshold_ratio >= 0);
	if (condition <= CONDITION_USAGE_LOW &&
	    (!target->channel || !target->domains || thresholds != 1))
		return error_usage(
			"%s needs --channel, --domain, and --threshold-size or --threshold-ratio",
			condition_names[condition]);
	if (condition == CONDITION_CONSUMED && !thresholds)
		return error_usage("%s needs --threshold-size", condition_names[condition]);
	return target->session ? NULL :
				 error_usage("%s needs --session", condition_names[condition]);
}

/* Checks the actions, and gives each one that acts on a session the next operand as its name. */
static struct error *check_actions(struct trigger_config *trigger, char **operands)
{
	struct error *err = trigger->base.action_count ?
				    NULL :
				    error_usage("a trigger needs an --action, such as notify");
	for (struct action *action = trigger->base.actions;
	     !err && action < trigger->base.actions + trigger->base.action_count; action++) {
		if (action->kind == ACTION_INCREMENT)
			err = check_increment(trigger, action);
		else if (action->kind != ACTION_NOTIFY && !*operands)
			err = error_usage("%s needs a session's name",
					  action_name(action->kind, SYNTAX_ADD_TRIGGER));
		else if (action->kind != ACTION_NOTIFY)
			err = name_check("session", action->target.session = xstrdup(*operands++));
	}
	return !err && *operands ? error_usage("'%s' belongs to no action", *operands) : err;
}

struct error *trigger_config_parse(struct trigger_config *trigger, const char *directory,
				   char *const *words)
{
	*trigger = (struct trigger_config){ .directory = xstrdup(directory),
					    .threshold_size = UINT64_MAX,
					    .threshold_ratio = -1 };
	for (char *const *word = words; *word; word++)
		strings_add(&trigger->words, *word);
	size_t size = (trigger->words.count + 1) * sizeof(char *);
	scoped_free char **args = memcpy(xcalloc(size, 1), words, size);
	struct trigger_parser parser = { trigger, .is_in_condition = false };
	const struct option_group groups[] = { { trigger_options, &parser },
					       { rule_parser_options, &parser.rules },
					       { 0 } };
	struct error *err = options_parse(&(struct usage){ "add-trigger", groups, false }, args);
	if (!err && !(err = check_condition(&parser)))
		err = check_actions(trigger, args);
	trigger->is_unnamed = !trigger->base.name;
	rule_parser_destroy(&parser.rules);
	return err;
}

void trigger_config_destroy(struct trigger_config *trigger)
{
	trigger_config_codec(CODEC_FREER, trigger);
}

void trigger_configs_destroy(struct trigger_configs *triggers)
{
	for (size_t i = 0; i < triggers->count; i++)
		trigger_config_destroy(&triggers->items[i]);
	free(triggers->items);
}

bool trigger_config_needs_notifyd(const struct trigger_config *trigger)
{
	for (size_t i = 0; i < trigger->base.action_count; i++)
		if (trigger->base.actions[i].kind != ACTION_INCREMENT)
			return true;
	return trigger->condition != CONDITION_EVENT;
}

void trigger_config_find_sessions(const struct trigger_config *trigger, struct strings *sessions)
{
	const char *name = trigger->target.session;
	if (name && !strings_have(sessions, name))
		strings_add(sessions, name);
	for (size_t i = 0; i < trigger->base.action_count; i++) {
		name = trigger->base.actions[i].target.session;
		if (trigger->base.actions[i].kind == ACTION_INCREMENT &&
		    !strings_have(sessions, name))
			strings_add(sessions, name);
	}
}
