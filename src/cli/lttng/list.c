/* `weft list` and `weft status`. */
#include <stdlib.h>
#include <unistd.h>

#include "base/document.h"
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

/* Opens the object that describes a session. */
static void put_head(struct document *document, const char *name, const char *state)
{
	document_open_object(document, NULL);
	document_title(document, "name", name);
	document_plain(document, " [");
	document_title(document, "state", state);
	document_plain(document, "]");
}

static void put_summary(struct document *document, const struct session *session)
{
	const struct session_config *config = &session->config;
	struct totals totals = session_totals(session);
	put_head(document, config->name, session->channels.is_started ? "active" : "inactive");
	document_text(document, "mode", session_mode_names[config->mode]);
	document_text(document, "path", config->path ? config->path : config->snapshots.path);
	document_unsigned(document, "events", totals.events);
	document_unsigned(document, "lost", totals.all_lost);
	document_unsigned(document, "pid", getpid());
}

static void put_amount(struct document *document, const char *key, uint64_t amount)
{
	if (amount == UINT64_MAX)
		document_signed(document, key, -1);
	else
		document_unsigned(document, key, amount);
}

static void put_channel(struct document *document, const struct session *session,
			const struct channel_config *channel)
{
	document_open_object(document, NULL);
	document_text(document, "name", channel->name);
	document_bool(document, "enabled", !channel->is_disabled);
	document_text(document, "domain", domain_names[channel->domain]);
	document_text(document, "when_full",
		      channel_config_overwrites(&session->config, channel) ? "overwrite" :
									     "discard");
	document_unsigned(document, "discarded",
			  channel_discarded(channel_set_find(&session->channels, channel->domain,
							     channel->name, false)));
	document_strings(document, "contexts", &channel->contexts);
	for (int i = 0; i < CHANNEL_ATTRIBUTES; i++)
		put_amount(document, channel_attribute_names[i], channel->attributes[i]);
	document_open_list(document, "rules");
	for (size_t i = 0; i < channel->rule_count; i++) {
		document_open_object(document, NULL);
		rule_config_describe(document, &channel->rules[i]);
		document_bool(document, "enabled", !channel->rules[i].is_disabled);
		document_close(document);
	}
	document_close(document);
	document_close(document);
}

static void put_map(struct document *document, const struct map_config *map)
{
	document_open_object(document, NULL);
	document_plain(document, "\n- map channel ");
	document_title(document, "name", map->name);
	document_text(document, "domain", domain_names[map->domain]);
	document_text(document, "value_type", map_value_type(map));
	document_unsigned(document, "max_key_count", map->max_keys);
	document_text(document, "update_policy",
		      map->counts_each_match ? "per-rule-match" : "per-event");
	document_text(document, "ownership",
		      map->domain == DOMAIN_KERNEL ? "system" :
		      map->is_per_process	   ? "process" :
						     "user");
	document_close(document);
}

static bool is_chosen(const struct invocation *invocation, enum domain domain)
{
	return invocation->domains[domain] || !invocation->domains[!domain];
}

static void put_trackers(struct document *document, const struct invocation *invocation)
{
	const struct session_config *config = &invocation->session->config;
	document_open_list(document, "tracked");
	for (int i = 0; i < DOMAINS * TRACKED_KINDS; i++) {
		const struct tracker *tracker =
			&config->trackers[i / TRACKED_KINDS][i % TRACKED_KINDS];
		if (!tracker->is_restricted || !is_chosen(invocation, i / TRACKED_KINDS))
			continue;
		document_open_object(document, NULL);
		document_text(document, "name", tracked_names[i % TRACKED_KINDS]);
		document_text(document, "domain", domain_names[i / TRACKED_KINDS]);
		document_open_list(document, "ids");
		for (size_t j = 0; j < tracker->ids.count; j++)
			document_unsigned(document, NULL, tracker->ids.items[j]);
		document_close(document);
		document_close(document);
	}
	document_close(document);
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

static void put_domains(struct document *document, const struct invocation *invocation)
{
	scoped(strings_destroy) struct strings names = { 0 };
	for (int domain = 0; domain < DOMAINS; domain++)
		if (is_used(&invocation->session->config, domain) && is_chosen(invocation, domain))
			strings_add(&names, domain_names[domain]);
	document_strings(document, "domains", &names);
}

static bool is_shown(const struct invocation *invocation, enum domain domain, const char *name,
		     const char *wanted, const char *other)
{
	return is_chosen(invocation, domain) && (wanted ? strcmp(name, wanted) == 0 : !other);
}

static bool shows_channel(const struct invocation *invocation, const struct list_request *request,
			  const struct channel_config *channel)
{
	return !request->only_domains && is_shown(invocation, channel->domain, channel->name,
						  invocation->channel, request->map);
}

static bool shows_map(const struct invocation *invocation, const struct list_request *request,
		      const struct map_config *map)
{
	return !request->only_domains &&
	       is_shown(invocation, map->domain, map->name, request->map, invocation->channel);
}

static void describe_in_json(struct invocation *invocation, const struct list_request *request)
{
	const struct session_config *config = &invocation->session->config;
	struct document document = { &invocation->reply->out, .format = DOCUMENT_JSON };
	put_summary(&document, invocation->session);
	put_amount(&document, "live_timer_interval", config->live_timer);
	put_amount(&document, "rotation_timer_interval", config->rotation_timer);
	put_amount(&document, "rotation_size", config->rotation_size);
	if (request->only_domains)
		put_domains(&document, invocation);
	put_trackers(&document, invocation);
	document_open_list(&document, "channels");
	for (size_t i = 0; i < config->channel_count; i++)
		if (shows_channel(invocation, request, &config->channels[i]))
			put_channel(&document, invocation->session, &config->channels[i]);
	document_close(&document);
	document_open_list(&document, "map_channels");
	for (size_t i = 0; i < config->map_count; i++)
		if (shows_map(invocation, request, &config->maps[i]))
			put_map(&document, &config->maps[i]);
	document_close(&document);
	document_close(&document);
}

static void describe_domain(struct invocation *invocation, const struct list_request *request,
			    enum domain domain)
{
	const struct session_config *config = &invocation->session->config;
	struct text *out = &invocation->reply->out;
	bool is_tracked = false;
	for (int kind = 0; kind < TRACKED_KINDS; kind++)
		is_tracked |= config->trackers[domain][kind].is_restricted;
	if (!is_chosen(invocation, domain) || !(is_used(config, domain) || is_tracked))
		return;
	list_text_domain(out, config, domain);
	text_puts(out, "\nChannels:\n-------------");
	size_t before = out->length;
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].domain == domain &&
		    shows_channel(invocation, request, &config->channels[i]))
			list_text_channel(out, invocation->session, &config->channels[i]);
	for (size_t i = 0; i < config->map_count; i++)
		if (config->maps[i].domain == domain &&
		    shows_map(invocation, request, &config->maps[i]))
			put_map(&(struct document){ .out = out }, &config->maps[i]);
	text_puts(out, out->length == before ? "\n" : "");
}

static void describe_in_text(struct invocation *invocation, const struct list_request *request)
{
	struct text *out = &invocation->reply->out;
	list_text_session(out, invocation->session);
	text_puts(out, request->only_domains ? "\nDomains:\n-------------\n" : "");
	for (int domain = DOMAINS; domain-- > 0;) {
		if (!request->only_domains)
			describe_domain(invocation, request, domain);
		else if (is_used(&invocation->session->config, domain) &&
			 is_chosen(invocation, domain))
			text_puts(out,
				  domain == DOMAIN_KERNEL ? "  - Kernel\n" : "  - UST global\n");
	}
}

static struct error *describe(struct invocation *invocation, const struct list_request *request)
{
	const struct session_config *config = &invocation->session->config;
	bool has_channel = !invocation->channel, has_map = !request->map;
	for (size_t i = 0; i < config->channel_count; i++)
		has_channel |= shows_channel(invocation, request, &config->channels[i]);
	for (size_t i = 0; i < config->map_count; i++)
		has_map |= shows_map(invocation, request, &config->maps[i]);
	if (!request->only_domains && !(has_channel && has_map))
		return error_new("session '%s' has no channel '%s'", config->name,
				 has_channel ? request->map : invocation->channel);
	(request->json ? describe_in_json : describe_in_text)(invocation, request);
	return NULL;
}

static void put_silent(struct text *out, bool json, const char *name, bool is_dead)
{
	struct document document = document_json_or_plain(out, json);
	put_head(&document, name, is_dead ? "dead" : "unresponsive");
	if (is_dead)
		document_plain(&document, ": its recorder was killed; see 'weft recover'");
	document_close(&document);
	// Applications that only count would otherwise never notice.
	if (is_dead)
		error_destroy(recovery_discard(NULL, 0));
}

static struct error *list_sessions(struct invocation *invocation, bool json)
{
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	size_t listed = 0;
	for (size_t i = 0; i < names.count; i++) {
		scoped_text struct text entry = { 0 };
		struct error *err = invocation_ask(
			invocation, names.items[i],
			(char *[]){ SESSION_SUMMARY, json ? "json" : "text", NULL }, &entry);
		if (err && endpoint_state_of(names.items[i]))
			put_silent(&entry, json, names.items[i],
				   endpoint_state_of(names.items[i]) == ENDPOINT_DEAD);
		error_destroy(err);
		if (entry.length && !json) {
			text_puts(&invocation->reply->out,
				  listed ? "\n" : "Available recording sessions:\n");
			text_printf(&invocation->reply->out, "  %zu) ", ++listed);
		}
		text_add(&invocation->reply->out, entry.data, entry.length);
	}
	if (!listed && !json)
		invocation_say(invocation, "Currently no available recording session");
	return NULL;
}

static void list_events(struct invocation *invocation, const struct list_request *request)
{
	for (int domain = 0; domain < DOMAINS; domain++) {
		char *words[4] = { domain != DOMAIN_KERNEL ? "*" :
				   request->syscalls	   ? "syscall:*" :
							     "kernel:*" },
		     **next = words + 1;
		if (request->fields)
			*next++ = "--fields";
		*next = request->json ? "--json" : NULL;
		if (invocation->domains[domain] && events_run(words))
			invocation->reply->status = EXIT_FAILURE;
	}
}

static struct error *run(struct invocation *invocation, bool is_status, const char *synopsis,
			 const char *description)
{
	struct list_request request = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ synopsis,
					      description,
					      !is_status,
					      TAKES_DOMAIN | TAKES_CHANNEL,
					      { { "Options", list_options, &request } } });
	if (err || invocation->session)
		return err ? err : describe(invocation, &request);
	notifyd_revive(invocation);
	scoped_free char *name = is_status ? current_session() : string_copy(*invocation->args);
	if (name && endpoint_state_of(name) == ENDPOINT_DEAD)
		put_silent(&invocation->reply->out, request.json, name, true);
	else if (name || is_status)
		invocation_arrives(invocation, name, &err);
	else if (invocation->domains[DOMAIN_KERNEL] || invocation->domains[DOMAIN_APPLICATIONS])
		list_events(invocation, &request);
	else
		err = list_sessions(invocation, request.json);
	return err;
}

struct error *list_subcommand(struct invocation *invocation)
{
	return run(invocation, false, "[SESSION] [OPTION]...",
		   "Shows the sessions, or all about one. With only -u or -k, it shows the events "
		   "that\nrunning programs or the kernel have.");
}

struct error *status_subcommand(struct invocation *invocation)
{
	return run(invocation, true, "[OPTION]...", "Shows all about the current session.");
}

struct error *summary_subcommand(struct invocation *invocation)
{
	struct text *out = &invocation->reply->out;
	if (strings_equal(*invocation->args, "json")) {
		struct document document = { out, .format = DOCUMENT_JSON };
		put_summary(&document, invocation->session);
		document_close(&document);
	} else {
		list_text_summary(out, invocation->session);
	}
	return NULL;
}

struct error *path_subcommand(struct invocation *invocation)
{
	const struct session_config *config = &invocation->session->config;
	text_puts(&invocation->reply->out, config->path		  ? config->path :
					   config->snapshots.path ? config->snapshots.path :
								    "");
	return NULL;
}
