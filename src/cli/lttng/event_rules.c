/* The commands for a session's rules. */
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/common/exclusions.h"
#include "cli/lttng/lttng_words.h"
#include "cli/lttng/subcommands.h"

struct rule_request {
	struct rule_configs rules;
	bool types[RULE_TYPES];
	const char *locations[RULE_TYPES];
	bool all;
	bool any_type;
};

#define AT(member) offsetof(struct rule_request, member)

static const struct option enable_options[] = {
	{ 'a', "all", NULL, "every event; with -k alone, system calls too", option_flag, AT(all) },
	{ 0, "tracepoint", NULL, "NAME is a tracepoint's (the default)", option_flag,
	  AT(types[RULE_TRACEPOINT]) },
	{ 0, "syscall", NULL, "NAME is a system call's", option_flag, AT(types[RULE_SYSCALL]) },
	{ 0, "probe", "PLACE", "in the kernel: SYMBOL[+OFFSET] or an address", option_text,
	  AT(locations[RULE_PROBE]) },
	{ 0, "function", "SYMBOL", "in the kernel, as NAME_entry and NAME_exit", option_text,
	  AT(locations[RULE_FUNCTION]) },
	{ 0, "userspace-probe", "PLACE", "[elf:]PATH:SYMBOL or sdt:PATH:PROVIDER:NAME", option_text,
	  AT(locations[RULE_USER_PROBE]) },
	{ 0 },
};

static const struct option disable_options[] = {
	{ 'a', "all-events", NULL, "every rule", option_flag, AT(all) },
	{ 0, "tracepoint", NULL, "only those of tracepoints", option_flag,
	  AT(types[RULE_TRACEPOINT]) },
	{ 0, "syscall", NULL, "only those of system calls", option_flag, AT(types[RULE_SYSCALL]) },
	{ 0, "probe", NULL, "only those of --probe", option_flag, AT(types[RULE_PROBE]) },
	{ 0, "function", NULL, "only those of --function", option_flag, AT(types[RULE_FUNCTION]) },
	{ 0, "userspace-probe", NULL, "only those of --userspace-probe", option_flag,
	  AT(types[RULE_USER_PROBE]) },
	{ 0, "all", NULL, "those of any type (the default)", option_flag, AT(any_type) },
	{ 'e', "event", "SELECTOR", "the rules that were added with this -e", rule_configs_start,
	  AT(rules) },
	{ 0 },
};

/* With the whole path of its file, so that a saved session has that. */
static char *locate(const struct invocation *invocation, enum rule_type type, const char *location,
		    struct error **err)
{
	struct user_location parts;
	if (type != RULE_USER_PROBE || (*err = user_location_parse(location, &parts)))
		return string_copy(location);
	scoped_free char *near = path_from(invocation->directory, parts.path);
	char *path = strchr(parts.path, '/') || access(near, F_OK) == 0 ? near : parts.path;
	char *whole =
		user_location_format(&(struct user_location){ path, parts.provider, parts.symbol });
	free(parts.path);
	return whole;
}

static struct error *check_form(const struct rule_request *request, enum domain domain,
				enum rule_type type, const char *name)
{
	const struct rule_config *common = &request->rules.common;
	if (domain != DOMAIN_KERNEL && type != RULE_TRACEPOINT)
		return error_usage("--%s needs -k", rule_type_names[type]);
	if (domain == DOMAIN_KERNEL && common->level_test)
		return error_usage("the kernel's events have no levels");
	if (request->locations[type] && (strchr(name, '*') || request->all))
		return error_usage("--%s needs a NAME for its event, with no *",
				   rule_type_names[type]);
	if (common->exclusions.count && !strchr(name, '*'))
		return error_usage("--exclude needs a NAME with a *, and '%s' has none", name);
	return NULL;
}

/* Turns LTTng's form into a rule for each name. */
static struct error *expand(struct invocation *invocation, struct rule_request *request)
{
	enum domain domain;
	enum rule_type type = RULE_TRACEPOINT;
	int types = 0;
	for (int i = 0; i < RULE_TYPES; i++) {
		types += request->types[i] || request->locations[i];
		type = request->types[i] || request->locations[i] ? (enum rule_type)i : type;
	}
	if (request->rules.count)
		return types || request->all || *invocation->args ?
			       error_usage("give either -e, or names in LTTng's form") :
			       NULL;
	if (types > 1)
		return error_usage("give only one type of rule");
	if (!*invocation->args && !request->all)
		return error_usage("name the events, or give -a for all, or -e SELECTOR");
	struct error *err = invocation_domain(invocation, &domain);
	scoped(strings_destroy) struct strings names = { 0 };
	strings_split(&names, request->all ? "*" : *invocation->args);
	bool adds_calls = request->all && !types && domain == DOMAIN_KERNEL;
	for (size_t i = 0; i < names.count + adds_calls && !err; i++) {
		struct rule_config *rule = array_push(request->rules.items, request->rules.count);
		rule_config_copy(rule, &request->rules.common);
		rule->type = i < names.count ? type : RULE_SYSCALL;
		rule->name = xstrdup(names.items[i % names.count]);
		if (!(err = check_form(request, domain, type, rule->name)))
			rule->location = locate(invocation, type, request->locations[type], &err);
	}
	return err;
}

static struct error *choose_channel(struct invocation *invocation, enum domain domain,
				    struct channel_config **ret)
{
	struct session_config *config = invocation_draft(invocation);
	const char *name = invocation->channel ? invocation->channel : CHANNEL_DEFAULT;
	if ((*ret = channel_config_find(config, domain, name)))
		return NULL;
	for (size_t i = 0; !invocation->channel && i < config->channel_count; i++)
		if (config->channels[i].domain == domain)
			return error_usage("session '%s' has channels of its own, such as '%s'; "
					   "name one with -c",
					   config->name, config->channels[i].name);
	*ret = channel_config_add(config, domain, name);
	return NULL;
}

static void announce_rule(struct invocation *invocation, const struct channel_config *channel,
			  const struct rule_config *rule)
{
	scoped_text struct text excluding = { 0 };
	for (size_t i = 0; i < rule->exclusions.count; i++)
		text_printf(&excluding, "%s\"%s\"", i ? ", " : " excluding ",
			    rule->exclusions.items[i]);
	const char *domain = lttng_domain_name(channel->domain);
	if (strcmp(rule->name, "*") == 0)
		invocation_say(invocation, "All %s %s%s are enabled in channel %s", domain,
			       rule->type == RULE_SYSCALL ? "system calls" : "events",
			       text_string(&excluding), channel->name);
	else
		invocation_say(invocation, "%s event %s%s created in channel %s", domain,
			       rule->name, text_string(&excluding), channel->name);
	if (rule->filter)
		invocation_say(invocation, "Event %s%s: Filter '%s' successfully set", rule->name,
			       text_string(&excluding), rule->filter);
}

static struct error *enable_rule(struct invocation *invocation, enum domain domain,
				 const struct rule_config *wanted)
{
	struct channel_config *channel;
	struct error *err = choose_channel(invocation, domain, &channel);
	if (err)
		return err;
	struct rule_config *rule = channel->rules;
	while (rule < channel->rules + channel->rule_count && !rule_configs_equal(rule, wanted))
		rule++;
	if (rule == channel->rules + channel->rule_count) {
		rule_config_copy(rule = array_push(channel->rules, channel->rule_count), wanted);
		string_set(&rule->directory, invocation->directory);
	} else if (!rule->is_disabled) {
		return error_new("channel '%s' has that rule for '%s' already, and it is enabled",
				 channel->name, rule->name);
	}
	rule->is_disabled = false;
	rule->is_new = true;
	announce_rule(invocation, channel, rule);
	return NULL;
}

/* A selector tells its own, which -u or -k may narrow. */
static struct error *find_domains(const struct invocation *invocation,
				  const struct rule_config *rule, unsigned *ret)
{
	unsigned given =
		invocation->domains[DOMAIN_APPLICATIONS] * DOMAIN_BIT(DOMAIN_APPLICATIONS) |
		invocation->domains[DOMAIN_KERNEL] * DOMAIN_BIT(DOMAIN_KERNEL);
	*ret = given;
	struct error *err = rule->type == RULE_SELECTOR ? selector_domains(rule->name, ret) : NULL;
	*ret &= given ? given : *ret;
	return err || *ret ? err :
			     error_usage("'%s' selects nothing in that domain; leave out -u and -k",
					 rule->name);
}

static struct error *enable_rules(struct invocation *invocation, const struct rule_configs *rules)
{
	struct error *err = NULL;
	for (const struct rule_config *rule = rules->items;
	     rule < rules->items + rules->count && !err; rule++) {
		unsigned domains;
		err = find_domains(invocation, rule, &domains);
		for (int domain = 0; domain < DOMAINS && !err; domain++)
			err = domains & DOMAIN_BIT(domain) ? enable_rule(invocation, domain, rule) :
							     NULL;
	}
	return err ? err : invocation_apply(invocation);
}

struct error *enable_event_subcommand(struct invocation *invocation)
{
	struct rule_request request = { 0 };
	struct error *err = invocation_parse(
		invocation,
		&(struct syntax){ "{-u|-k NAME[,NAME] | -e SELECTOR} [OPTION]...",
				  "Adds a rule to a channel, or enables the same one again. "
				  "In a NAME, * stands for\nany text. The session may be "
				  "running.",
				  1,
				  TAKES_SESSION | TAKES_DOMAIN | TAKES_CHANNEL,
				  { { "In LTTng's form", enable_options, &request },
				    { "Rules", rule_config_options, &request.rules } } });
	err = err ? err : expand(invocation, &request);
	for (size_t i = 0; i < request.rules.count && !err; i++)
		err = exclusions_check(&request.rules.items[i]);
	if (invocation_arrives(invocation, invocation->session_name, &err))
		err = enable_rules(invocation, &request.rules);
	rule_configs_destroy(&request.rules);
	return err;
}

/* With no name, every rule. Gives how many there are. */
static size_t disable_in(struct invocation *invocation, struct channel_config *channel,
			 const struct rule_request *request, const char *name)
{
	bool is_typed = memchr(request->types, true, sizeof(request->types)) && !request->any_type;
	size_t count = 0;
	for (struct rule_config *rule = channel->rules; rule < channel->rules + channel->rule_count;
	     rule++) {
		if ((name && strcmp(rule->name, name) != 0) ||
		    (is_typed && !request->types[rule->type]))
			continue;
		rule->is_disabled = true;
		invocation_say(invocation, "%s %s of type %s disabled in channel %s for session %s",
			       lttng_domain_name(channel->domain), rule->name,
			       is_typed ? rule_type_names[rule->type] : "any", channel->name,
			       invocation->draft.name);
		count++;
	}
	return count;
}

static struct error *disable_named(struct invocation *invocation,
				   const struct rule_request *request, unsigned domains,
				   const char *name)
{
	size_t count = 0;
	struct error *err = NULL;
	for (int domain = 0; domain < DOMAINS; domain++) {
		struct channel_config *channel = NULL;
		if (domains & DOMAIN_BIT(domain))
			error_keep(&err, invocation_find_channel(invocation, domain,
								 invocation->channel ?
									 invocation->channel :
									 CHANNEL_DEFAULT,
								 &channel));
		count += channel ? disable_in(invocation, channel, request, name) : 0;
	}
	if (count)
		error_destroy(take_ptr(&err));
	return err || count || !name ?
		       err :
		       error_new("no rule has exactly the name '%s'; 'weft status' shows them, and "
				 "--exclude leaves one event out of a pattern",
				 name);
}

static struct error *disable_rules(struct invocation *invocation,
				   const struct rule_request *request, enum domain domain)
{
	scoped(strings_destroy) struct strings names = { 0 };
	if (*invocation->args && !request->all)
		strings_split(&names, *invocation->args);
	struct error *err =
		request->all ? disable_named(invocation, request, DOMAIN_BIT(domain), NULL) : NULL;
	for (size_t i = 0; i < names.count && !err; i++)
		err = disable_named(invocation, request, DOMAIN_BIT(domain), names.items[i]);
	for (const struct rule_config *rule = request->rules.items;
	     rule < request->rules.items + request->rules.count && !err; rule++) {
		unsigned domains;
		if (!(err = find_domains(invocation, rule, &domains)))
			err = disable_named(invocation, request, domains, rule->name);
	}
	return err ? err : invocation_apply(invocation);
}

struct error *disable_event_subcommand(struct invocation *invocation)
{
	struct rule_request request = { 0 };
	enum domain domain = DOMAIN_APPLICATIONS;
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ "{-u|-k NAME[,NAME] | -e SELECTOR} [OPTION]...",
					      "Disables the rules that were added with exactly "
					      "this "
					      "name or selector.",
					      1,
					      TAKES_SESSION | TAKES_DOMAIN | TAKES_CHANNEL,
					      { { "Options", disable_options, &request } } });
	if (!err && (*invocation->args || request.all))
		err = invocation_domain(invocation, &domain);
	else if (!err && !request.rules.count)
		err = error_usage("name the rule, or give -a for all");
	if (invocation_arrives(invocation, invocation->session_name, &err))
		err = disable_rules(invocation, &request, domain);
	rule_configs_destroy(&request.rules);
	return err;
}
