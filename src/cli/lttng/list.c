/* `weft list` and `weft status`. */
#include <stdlib.h>
#include <unistd.h>

#include "base/facts.h"
#include "cli/commands.h"
#include "cli/lttng/list_text.h"
#include "cli/lttng/subcommands.h"
#include "record/recovery.h"

struct list_request {
	bool json, fields, syscalls, only_domains;
	const char *map;
};

#define AT(member) offsetof(struct list_request, member)

static const struct option list_options[] = {
	{ 0, "json", NULL, "print a JSON object for each session", option_flag, AT(json) },
	{ 0, "map-channel", "NAME", "only this map channel", option_text, AT(map) },
	{ 'd', "domain", NULL, "its domains, instead of its channels", option_flag,
	  AT(only_domains) },
	{ 'f', "fields", NULL, "with the events that there are, their fields", option_flag,
	  AT(fields) },
	{ 'S', "syscall", NULL, "with -k, the system calls", option_flag, AT(syscalls) },
	{ 0, "style", "STYLE", NULL, option_ignore, 0 },
	{ 0, "no-truncate", NULL, NULL, option_ignore, 0 },
	{ 0, "mem-usage", "DETAIL", NULL, option_ignore, 0 },
	{ 0 },
};

/* An object, or for people a line that begins with what it is. */
static void begin_item(const struct facts *facts, const char *lead, const char *name, size_t index)
{
	text_puts(facts->out, !facts->json ? lead : index ? ", {\"name\": " : "{\"name\": ");
	facts_quote(facts, name);
}

static void put_state(const struct facts *facts, bool is_enabled)
{
	facts_plain(facts, "enabled", is_enabled ? "true" : "false");
}

static void put_head(const struct facts *facts, const char *name, const char *state)
{
	begin_item(facts, "", name, 0);
	text_printf(facts->out, facts->json ? ", \"state\": \"%s\"" : " [%s]", state);
}

static void put_summary(const struct facts *facts, const struct runner *runner)
{
	const struct session_config *config = &runner->config;
	struct totals totals = runner_totals(runner);
	put_head(facts, config->name, runner->is_started ? "active" : "inactive");
	facts_text(facts, "mode", session_mode_names[config->mode]);
	facts_text(facts, "path", config->path ? config->path : config->snapshots.path);
	facts_number(facts, "events", totals.events);
	facts_number(facts, "lost", totals.all_lost);
	facts_number(facts, "pid", getpid());
}

static void put_amount(const struct facts *facts, const char *key, uint64_t amount)
{
	if (amount == UINT64_MAX)
		facts_plain(facts, key, "-1");
	else
		facts_number(facts, key, amount);
}

static void put_channel(const struct facts *facts, const struct runner *runner,
			const struct channel_config *channel, size_t index)
{
	begin_item(facts, "", channel->name, index);
	put_state(facts, !channel->is_disabled);
	facts_text(facts, "domain", domain_names[channel->domain]);
	facts_text(facts, "when_full",
		   channel_overwrites(&runner->config, channel) ? "overwrite" : "discard");
	facts_number(
		facts, "discarded",
		engine_discarded(runner_engine(runner, channel->domain, channel->name, false)));
	facts_list(facts, "contexts", &channel->contexts);
	for (int i = 0; i < CHANNEL_NUMBERS; i++)
		put_amount(facts, channel_number_names[i], channel->numbers[i]);
	text_puts(facts->out, ", \"rules\": [");
	for (size_t i = 0; i < channel->rule_count; i++) {
		text_puts(facts->out, i ? ", {" : "{");
		rule_config_describe(facts->out, &channel->rules[i], true);
		put_state(facts, !channel->rules[i].is_disabled);
		text_putc(facts->out, '}');
	}
	text_puts(facts->out, "]}");
}

static void put_map(const struct facts *facts, const struct map_config *map, size_t index)
{
	begin_item(facts, "\n- map channel ", map->name, index);
	facts_text(facts, "domain", domain_names[map->domain]);
	facts_text(facts, "value_type", map_value_type(map));
	facts_number(facts, "max_key_count", map->max_keys);
	facts_text(facts, "update_policy", map->counts_each_match ? "per-rule-match" : "per-event");
	facts_text(facts, "ownership",
		   map->domain == DOMAIN_KERNEL ? "system" :
		   map->is_per_process		? "process" :
						  "user");
	text_puts(facts->out, facts->json ? "}" : "\n");
}

static bool is_chosen(const struct order *order, enum domain domain)
{
	return order->domains[domain] || !order->domains[!domain];
}

static void put_trackers(const struct facts *facts, const struct order *order)
{
	const struct session_config *config = &order->runner->config;
	text_puts(facts->out, ", \"tracked\": [");
	for (int i = 0, shown = 0; i < DOMAINS * TRACKED_KINDS; i++) {
		const struct tracker *tracker =
			&config->trackers[i / TRACKED_KINDS][i % TRACKED_KINDS];
		if (!tracker->is_narrowed || !is_chosen(order, i / TRACKED_KINDS))
			continue;
		begin_item(facts, "", tracked_names[i % TRACKED_KINDS], shown++);
		facts_text(facts, "domain", domain_names[i / TRACKED_KINDS]);
		facts_plain(facts, "ids", "[");
		for (size_t j = 0; j < tracker->ids.count; j++)
			text_printf(facts->out, "%s%u", j ? ", " : "", tracker->ids.items[j]);
		text_puts(facts->out, "]}");
	}
	text_putc(facts->out, ']');
}

static bool is_used(const struct session_config *config, enum domain domain)
{
	bool found = false;
	for (size_t i = 0; i < config->channel_count; i++)
		found |= config->channels[i].domain == domain;
	for (size_t i = 0; i < config->map_count; i++)
		found |= config->maps[i].domain == domain;
	return found;
}

static void put_domains(const struct facts *facts, const struct order *order)
{
	scoped(strings_destroy) struct strings names = { 0 };
	for (int domain = 0; domain < DOMAINS; domain++)
		if (is_used(&order->runner->config, domain) && is_chosen(order, domain))
			strings_add(&names, domain_names[domain]);
	facts_list(facts, "domains", &names);
}

static bool is_shown(const struct order *order, enum domain domain, const char *name,
		     const char *wanted, const char *other)
{
	return is_chosen(order, domain) && (wanted ? strcmp(name, wanted) == 0 : !other);
}

static bool shows_channel(const struct order *order, const struct list_request *request,
			  const struct channel_config *channel)
{
	return !request->only_domains &&
	       is_shown(order, channel->domain, channel->name, order->channel, request->map);
}

static bool shows_map(const struct order *order, const struct list_request *request,
		      const struct map_config *map)
{
	return !request->only_domains &&
	       is_shown(order, map->domain, map->name, request->map, order->channel);
}

static void describe_in_json(struct order *order, const struct list_request *request)
{
	const struct session_config *config = &order->runner->config;
	const struct facts facts = { &order->reply->out, true };
	put_summary(&facts, order->runner);
	put_amount(&facts, "live_timer_interval", config->live_timer);
	put_amount(&facts, "rotation_timer_interval", config->rotation_timer);
	put_amount(&facts, "rotation_size", config->rotation_size);
	if (request->only_domains)
		put_domains(&facts, order);
	put_trackers(&facts, order);
	text_puts(facts.out, ", \"channels\": [");
	for (size_t i = 0, shown = 0; i < config->channel_count; i++)
		if (shows_channel(order, request, &config->channels[i]))
			put_channel(&facts, order->runner, &config->channels[i], shown++);
	text_puts(facts.out, "], \"map_channels\": [");
	for (size_t i = 0, shown = 0; i < config->map_count; i++)
		if (shows_map(order, request, &config->maps[i]))
			put_map(&facts, &config->maps[i], shown++);
	text_puts(facts.out, "]}\n");
}

static void describe_domain(struct order *order, const struct list_request *request,
			    enum domain domain)
{
	const struct session_config *config = &order->runner->config;
	struct text *out = &order->reply->out;
	bool is_tracked = false;
	for (int kind = 0; kind < TRACKED_KINDS; kind++)
		is_tracked |= config->trackers[domain][kind].is_narrowed;
	if (!is_chosen(order, domain) || !(is_used(config, domain) || is_tracked))
		return;
	list_text_domain(out, config, domain);
	text_puts(out, "\nChannels:\n-------------");
	size_t before = out->length;
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].domain == domain &&
		    shows_channel(order, request, &config->channels[i]))
			list_text_channel(out, order->runner, &config->channels[i]);
	for (size_t i = 0; i < config->map_count; i++)
		if (config->maps[i].domain == domain && shows_map(order, request, &config->maps[i]))
			put_map(&(struct facts){ out, false }, &config->maps[i], i);
	text_puts(out, out->length == before ? "\n" : "");
}

static void describe_in_text(struct order *order, const struct list_request *request)
{
	struct text *out = &order->reply->out;
	list_text_session(out, order->runner);
	text_puts(out, request->only_domains ? "\nDomains:\n-------------\n" : "");
	for (int domain = DOMAINS; domain-- > 0;) {
		if (!request->only_domains)
			describe_domain(order, request, domain);
		else if (is_used(&order->runner->config, domain) && is_chosen(order, domain))
			text_puts(out,
				  domain == DOMAIN_KERNEL ? "  - Kernel\n" : "  - UST global\n");
	}
}

static struct error *describe(struct order *order, const struct list_request *request)
{
	const struct session_config *config = &order->runner->config;
	bool has_channel = !order->channel, has_map = !request->map;
	for (size_t i = 0; i < config->channel_count; i++)
		has_channel |= shows_channel(order, request, &config->channels[i]);
	for (size_t i = 0; i < config->map_count; i++)
		has_map |= shows_map(order, request, &config->maps[i]);
	if (!request->only_domains && !(has_channel && has_map))
		return error_new("session '%s' has no channel '%s'", config->name,
				 has_channel ? request->map : order->channel);
	(request->json ? describe_in_json : describe_in_text)(order, request);
	return NULL;
}

static void put_silent(const struct facts *facts, const char *name, bool is_dead)
{
	put_head(facts, name, is_dead ? "dead" : "unresponsive");
	text_puts(facts->out, facts->json ? "}\n" :
			      is_dead	  ? ": its recorder was killed; see 'weft recover'\n" :
					    "\n");
	// Applications that only count would otherwise never notice.
	if (is_dead)
		error_destroy(recovery_discard(NULL, 0));
}

static struct error *list_sessions(struct order *order, bool json)
{
	scoped(strings_destroy) struct strings names;
	places_list(&names);
	size_t listed = 0;
	for (size_t i = 0; i < names.count; i++) {
		scoped_text struct text entry = { 0 };
		struct error *err = order_ask(
			order, names.items[i],
			(char *[]){ SESSION_SUMMARY, json ? "json" : "text", NULL }, &entry);
		if (err && place_state_of(names.items[i]))
			put_silent(&(struct facts){ &entry, json }, names.items[i],
				   place_state_of(names.items[i]) == PLACE_DEAD);
		error_destroy(err);
		if (entry.length && !json) {
			text_puts(&order->reply->out,
				  listed ? "\n" : "Available recording sessions:\n");
			text_printf(&order->reply->out, "  %zu) ", ++listed);
		}
		text_add(&order->reply->out, entry.data, entry.length);
	}
	if (!listed && !json)
		order_say(order, "Currently no available recording session");
	return NULL;
}

static void list_events(struct order *order, const struct list_request *request)
{
	for (int domain = 0; domain < DOMAINS; domain++) {
		char *words[4] = { domain != DOMAIN_KERNEL ? "*" :
				   request->syscalls	   ? "syscall:*" :
							     "kernel:*" },
		     **next = words + 1;
		if (request->fields)
			*next++ = "--fields";
		*next = request->json ? "--json" : NULL;
		if (order->domains[domain] && events_run(words))
			order->reply->status = EXIT_FAILURE;
	}
}

static struct error *run(struct order *order, bool is_status, const char *synopsis,
			 const char *description)
{
	struct list_request request = { 0 };
	struct error *err =
		order_parse(order, &(struct syntax){ synopsis,
						     description,
						     !is_status,
						     TAKES_DOMAIN | TAKES_CHANNEL,
						     { { "Options", list_options, &request } } });
	if (err || order->runner)
		return err ? err : describe(order, &request);
	hub_revive(order);
	scoped_free char *name = is_status ? current_session() : string_copy(*order->args);
	if (name && place_state_of(name) == PLACE_DEAD)
		put_silent(&(struct facts){ &order->reply->out, request.json }, name, true);
	else if (name || is_status)
		order_arrives(order, name, &err);
	else if (order->domains[DOMAIN_KERNEL] || order->domains[DOMAIN_APPLICATIONS])
		list_events(order, &request);
	else
		err = list_sessions(order, request.json);
	return err;
}

struct error *list_verb(struct order *order)
{
	return run(order, false, "[SESSION] [OPTION]...",
		   "Shows the sessions, or all about one. With only -u or -k, it shows the events "
		   "that\nrunning programs or the kernel have.");
}

struct error *status_verb(struct order *order)
{
	return run(order, true, "[OPTION]...", "Shows all about the current session.");
}

struct error *summary_verb(struct order *order)
{
	struct text *out = &order->reply->out;
	if (strings_equal(*order->args, "json")) {
		put_summary(&(struct facts){ out, true }, order->runner);
		text_puts(out, "}\n");
	} else {
		list_text_summary(out, order->runner);
	}
	return NULL;
}

struct error *path_verb(struct order *order)
{
	const struct session_config *config = &order->runner->config;
	text_puts(&order->reply->out, config->path	     ? config->path :
				      config->snapshots.path ? config->snapshots.path :
							       "");
	return NULL;
}
