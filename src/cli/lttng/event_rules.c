/* The subcommands that enable and disable the rules of a session's channels. */
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "cli/common/exclusions.h"
#include "cli/lttng/lttng_words.h"
#include "cli/lttng/subcommands.h"
#include "output/output.h"

struct rule_arguments {
	struct rule_parser rules;
	bool types[RULE_TYPES];
	const char *locations[RULE_TYPES];
	bool all;
	bool any_type;
};

#define AT(member) .offset = offsetof(struct rule_arguments, member)

static const struct option enable_options[] = {
	{ 'a', "all", NULL, option_flag, AT(all) },
	{ 0, "tracepoint", NULL, option_flag, AT(types[RULE_TRACEPOINT]) },
	{ 0, "syscall", NULL, option_flag, AT(types[RULE_SYSCALL]) },
	{ 0, "probe", "PLACE", option_text, AT(locations[RULE_PROBE]) },
	{ 0, "function", "SYMBOL", option_text, AT(locations[RULE_FUNCTION]) },
	{ 0, "userspace-probe", "PLACE", option_text, AT(locations[RULE_USER_PROBE]) },
	{ 0 },
};

static const struct option disable_options[] = {
	{ 'a', "all-events", NULL, option_flag, AT(all) },
	{ 0, "tracepoint", NULL, option_flag, AT(types[RULE_TRACEPOINT]) },
	{ 0, "syscall", NULL, option_flag, AT(types[RULE_SYSCALL]) },
	{ 0, "probe", NULL, option_flag, AT(types[RULE_PROBE]) },
	{ 0, "function", NULL, option_flag, AT(types[RULE_FUNCTION]) },
	{ 0, "userspace-probe", NULL, option_flag, AT(types[RULE_USER_PROBE]) },
	{ 0, "all", NULL, option_flag, AT(any_type) },
	{ 'e', "event", "SELECTOR", rule_parser_start_rule, AT(rules) },
	{ 0 },
};

/*
 * Returns a copy of a probe's location, which the caller frees. A file's path is made absolute, so
 * that the rule means the same in a saved session.
 */
static char *locate(const struct invocation *invocation, enum rule_type type, const char *location,
		    struct error **err)
{
	struct user_location parts;
	if (type != RULE_USER_PROBE || (*err = user_location_parse(location, &parts)))
		return string_copy(location);
	scoped_free char *in_directory = path_make_absolute(invocation->directory, parts.path);
	char *path = strchr(parts.path, '/') || access(in_directory, F_OK) == 0 ? in_directory :
										  parts.path;
	char *whole =
		user_location_format(&(struct user_location){ path, parts.provider, parts.symbol });
	free(parts.path);
	return whole;
}

static struct error *check_form(const struct rule_arguments *arguments, enum domain domain,
				enum rule_type type, const char *name)
{
	const struct rule_config *common = &arguments->rules.common;
	if (domain != DOMAIN_KERNEL && type != RULE_TRACEPOINT)
		return error_usage("--%s needs -k", rule_type_names[type]);
	if (domain == DOMAIN_KERNEL && common->level_test)
		return error_usage("the kernel's events have no levels");
	if (arguments->locations[type] && (strchr(name, '*') || arguments->all))
		return error_usage("--%s needs a NAME for its event, with no *",
				   rule_type_names[type]);
	if (common->exclusions.count && !strchr(name, '*'))
		return error_usage("--exclude needs a NAME with a *, and '%s' has none", name);
	return NULL;
}

/* Turns the names and options of LTTng's form into a rule for each name. */
static struct error *expand(struct invocation *invocation, struct rule_arguments *arguments)
{
	enum domain domain;
	enum rule_type type = RULE_TRACEPOINT;
	int types = 0;
	for (int i = 0; i < RULE_TYPES; i++) {
		types += arguments->types[i] || arguments->locations[i];
		type = arguments->types[i] || arguments->locations[i] ? (enum rule_type)i : type;
	}
	if (arguments->rules.count)
		return types || arguments->all || *invocation->args ?
			       error_usage("give either -e, or names in LTTng's form") :
			       NULL;
	if (types > 1)
		return error_usage("give only one type of rule");
	if (!*invocation->args && !arguments->all)
		return error_usage("name the events, or give -a for all, or -e SELECTOR");
	struct error *err = invocation_domain(invocation, &domain);
	scoped(strings_destroy) struct strings names = { 0 };
	strings_split(&names, arguments->all ? "*" : *invocation->args);
	bool adds_calls = arguments->all && !types && domain == DOMAIN_KERNEL;
	for (size_t i = 0; i < names.count + adds_calls && !err; i++) {
		struct rule_config *rule =
			array_push(arguments->rules.items, arguments->rules.count);
		rule_config_copy(rule, &arguments->rules.common);
		rule->type = i < names.count ? type : RULE_SYSCALL;
		rule->name = xstrdup(names.items[i % names.count]);
		if (!(err = check_form(arguments, domain, type, rule->name)))
			rule->location = locate(invocation, type, arguments->locations[type], &err);
	}
	return err;
}

static const char *channel_name(const struct invocation *invocation)
{
	return invocation->channel ? invocation->channel : CHANNEL_DEFAULT;
}

/* Makes a request for some rules, in the channel and the domains that the options name. */
static struct control_request make_request(const struct invocation *invocation,
					   enum request_kind kind, struct rule_config *rules,
					   size_t count)
{
	unsigned domains = 0;
	for (int domain = 0; domain < DOMAIN_COUNT; domain++)
		domains |= invocation->domains[domain] ? DOMAIN_BIT(domain) : 0;
	return (struct control_request){ kind, .rules = { (char *)invocation->channel, domains,
							  rules, .count = count } };
}

static void announce_rule(struct invocation *invocation, const struct changed_rule *enabled)
{
	const struct rule_config *rule = &enabled->config;
	scoped_text struct text excluding = { 0 };
	for (size_t i = 0; i < rule->exclusions.count; i++)
		text_printf(&excluding, "%s\"%s\"", i ? ", " : " excluding ",
			    rule->exclusions.items[i]);
	const char *domain = lttng_domain_name(enabled->domain);
	if (strcmp(rule->name, "*") == 0)
		invocation_print(invocation, "All %s %s%s are enabled in channel %s", domain,
				 rule->type == RULE_SYSCALL ? "system calls" : "events",
				 text_string(&excluding), channel_name(invocation));
	else
		invocation_print(invocation, "%s event %s%s created in channel %s", domain,
				 rule->name, text_string(&excluding), channel_name(invocation));
	if (rule->filter)
		invocation_print(invocation, "Event %s%s: Filter '%s' successfully set", rule->name,
				 text_string(&excluding), rule->filter);
}

static struct error *enable_rules(struct invocation *invocation, struct rule_parser *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		string_set(&rules->items[i].directory, invocation->directory);
	const struct control_request request =
		make_request(invocation, REQUEST_ENABLE_RULES, rules->items, rules->count);
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = invocation_ask(invocation, &request, &reply);
	for (size_t i = 0; !err && i < reply.rules.count; i++)
		announce_rule(invocation, &reply.rules.items[i]);
	return err;
}

struct error *enable_event_subcommand(struct invocation *invocation)
{
	struct rule_arguments arguments = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 1,
					      TAKES_SESSION | TAKES_DOMAIN | TAKES_CHANNEL,
					      { { enable_options, &arguments },
						{ rule_parser_options, &arguments.rules } } });
	err = err ? err : expand(invocation, &arguments);
	for (size_t i = 0; i < arguments.rules.count && !err; i++)
		err = exclusions_check(&arguments.rules.items[i]);
	if (!err)
		err = enable_rules(invocation, &arguments.rules);
	rule_parser_destroy(&arguments.rules);
	return err;
}

static struct error *disable_rules(struct invocation *invocation,
				   const struct rule_arguments *arguments)
{
	scoped(strings_destroy) struct strings names = { 0 };
	if (*invocation->args && !arguments->all)
		strings_split(&names, *invocation->args);
	scoped_free struct rule_config *rules = NULL;
	size_t count = 0;
	for (size_t i = 0; i < names.count; i++)
		array_push(rules, count)->name = names.items[i];
	for (size_t i = 0; i < arguments->rules.count; i++)
		*array_push(rules, count) = arguments->rules.items[i];
	struct control_request request =
		make_request(invocation, REQUEST_DISABLE_RULES, rules, count);
	request.rules.all = arguments->all;
	for (int type = 0; type < RULE_TYPES && !arguments->any_type; type++)
		request.rules.types |= arguments->types[type] << type;

	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = invocation_ask(invocation, &request, &reply);
	for (size_t i = 0; !err && i < reply.rules.count; i++) {
		const struct changed_rule *rule = &reply.rules.items[i];
		invocation_print(invocation,
				 "%s %s of type %s disabled in channel %s for session %s",
				 lttng_domain_name(rule->domain), rule->config.name,
				 request.rules.types ? rule_type_names[rule->config.type] : "any",
				 channel_name(invocation), invocation->session_name);
	}
	return err;
}

struct error *disable_event_subcommand(struct invocation *invocation)
{
	struct rule_arguments arguments = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 1,
					      TAKES_SESSION | TAKES_DOMAIN | TAKES_CHANNEL,
					      { { disable_options, &arguments } } });
	if (!err && (*invocation->args || arguments.all))
		err = invocation_domain(invocation, &(enum domain){ 0 });
	else if (!err && !arguments.rules.count)
		err = error_usage("name the rule, or give -a for all");
	if (!err)
		err = disable_rules(invocation, &arguments);
	rule_parser_destroy(&arguments.rules);
	return err;
}
