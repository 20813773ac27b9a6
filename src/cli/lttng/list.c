/* `weft list` and `weft status`, which describe sessions as text or as JSON. */
#include "base/document.h"
#include "cli/common/list_events.h"
#include "cli/common/terminal.h"
#include "cli/lttng/list_text.h"
#include "cli/lttng/subcommands.h"
#include "control/client/current_session.h"
#include "record/recovery.h"

struct listing {
	bool json, fields, syscalls, only_domains;
	const char *map;
};

#define AT(member) .offset = offsetof(struct listing, member)

static const struct option list_options[] = {
	{ 0, "json", NULL, option_flag, AT(json) },
	{ 0, "map-channel", "NAME", option_text, AT(map) },
	{ 'd', "domain", NULL, option_flag, AT(only_domains) },
	{ 'f', "fields", NULL, option_flag, AT(fields) },
	{ 'S', "syscall", NULL, option_flag, AT(syscalls) },
	{ 0, "style", "STYLE", .apply = option_ignore },
	{ 0, "no-truncate", NULL, .apply = option_ignore },
	{ 0, "mem-usage", "DETAIL", .apply = option_ignore },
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

static void put_summary(struct document *document, const struct session_info *session)
{
	const struct session_config *config = &session->config;
	put_head(document, config->name, session->is_started ? "active" : "inactive");
	document_text(document, "mode", session_mode_names[config->mode]);
	document_text(document, "path", config->path ? config->path : config->snapshots.path);
	document_unsigned(document, "events", session->events);
	document_unsigned(document, "lost", session->lost);
	document_unsigned(document, "pid", session->pid);
}

/* Adds a number, or -1 for UINT64_MAX, which stands for "infinite". */
static void put_amount(struct document *document, const char *key, uint64_t amount)
{
	if (amount == UINT64_MAX)
		document_signed(document, key, -1);
	else
		document_unsigned(document, key, amount);
}

static void put_channel(struct document *document, const struct session_info *session,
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
			  session->discarded[channel - session->config.channels]);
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

/* Returns whether -u and -k let a domain be shown. With neither option, both domains are shown. */
static bool is_chosen(const struct invocation *invocation, enum domain domain)
{
	return invocation->domains[domain] || !invocation->domains[!domain];
}

static void put_trackers(struct document *document, const struct invocation *invocation,
			 const struct session_config *config)
{
	document_open_list(document, "tracked");
	for (int i = 0; i < DOMAIN_COUNT * TRACKED_KINDS; i++) {
		const struct id_tracker *tracker =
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

static void put_domains(struct document *document, const struct invocation *invocation,
			const struct session_config *config)
{
	scoped(strings_destroy) struct strings names = { 0 };
	for (int domain = 0; domain < DOMAIN_COUNT; domain++)
		if (is_used(config, domain) && is_chosen(invocation, domain))
			strings_add(&names, domain_names[domain]);
	document_strings(document, "domains", &names);
}

/*
 * Returns whether a channel or a map channel is shown. `wanted` is the name that the option for its
 * own kind gives, and `other` is the name that the option for the other kind gives.
 */
static bool is_shown(const struct invocation *invocation, enum domain domain, const char *name,
		     const char *wanted, const char *other)
{
	return is_chosen(invocation, domain) && (wanted ? strcmp(name, wanted) == 0 : !other);
}

static bool shows_channel(const struct invocation *invocation, const struct listing *listing,
			  const struct channel_config *channel)
{
	return !listing->only_domains && is_shown(invocation, channel->domain, channel->name,
						  invocation->channel, listing->map);
}

static bool shows_map(const struct invocation *invocation, const struct listing *listing,
		      const struct map_config *map)
{
	return !listing->only_domains &&
	       is_shown(invocation, map->domain, map->name, listing->map, invocation->channel);
}

static void describe_in_json(struct invocation *invocation, const struct listing *listing,
			     const struct session_info *session)
{
	const struct session_config *config = &session->config;
	struct document document = { &invocation->out, .format = DOCUMENT_JSON };
	put_summary(&document, session);
	put_amount(&document, "live_timer_interval", config->live_timer);
	put_amount(&document, "rotation_timer_interval", config->rotation_timer);
	put_amount(&document, "rotation_size", config->rotation_size);
	if (listing->only_domains)
		put_domains(&document, invocation, config);
	put_trackers(&document, invocation, config);
	document_open_list(&document, "channels");
	for (size_t i = 0; i < config->channel_count; i++)
		if (shows_channel(invocation, listing, &config->channels[i]))
			put_channel(&document, session, &config->channels[i]);
	document_close(&document);
	document_open_list(&document, "map_channels");
	for (size_t i = 0; i < config->map_count; i++)
		if (shows_map(invocation, listing, &config->maps[i]))
			put_map(&document, &config->maps[i]);
	document_close(&document);
	document_close(&document);
}

static void describe_domain(struct invocation *invocation, const struct listing *listing,
			    const struct session_info *session, enum domain domain)
{
	const struct session_config *config = &session->config;
	struct text *out = &invocation->out;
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
		    shows_channel(invocation, listing, &config->channels[i]))
			list_text_channel(out, session, &config->channels[i]);
	for (size_t i = 0; i < config->map_count; i++)
		if (config->maps[i].domain == domain &&
		    shows_map(invocation, listing, &config->maps[i]))
			put_map(&(struct document){ .out = out }, &config->maps[i]);
	text_puts(out, out->length == before ? "\n" : "");
}

static void describe_in_text(struct invocation *invocation, const struct listing *listing,
			     const struct session_info *session)
{
	struct text *out = &invocation->out;
	list_text_session(out, session);
	text_puts(out, listing->only_domains ? "\nDomains:\n-------------\n" : "");
	for (int domain = DOMAIN_COUNT; domain-- > 0;) {
		if (!listing->only_domains)
			describe_domain(invocation, listing, session, domain);
		else if (is_used(&session->config, domain) && is_chosen(invocation, domain))
			text_puts(out,
				  domain == DOMAIN_KERNEL ? "  - Kernel\n" : "  - UST global\n");
	}
}

static struct error *describe(struct invocation *invocation, const struct listing *listing)
{
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = invocation_ask(
		invocation, &(struct control_request){ .kind = REQUEST_DESCRIBE }, &reply);
	if (err)
		return err;
	const struct session_config *config = &reply.session.config;
	bool has_channel = !invocation->channel, has_map = !listing->map;
	for (size_t i = 0; i < config->channel_count; i++)
		has_channel |= shows_channel(invocation, listing, &config->channels[i]);
	for (size_t i = 0; i < config->map_count; i++)
		has_map |= shows_map(invocation, listing, &config->maps[i]);
	if (!listing->only_domains && !(has_channel && has_map))
		return error_new("session '%s' has no channel '%s'", config->name,
				 has_channel ? listing->map : invocation->channel);
	(listing->json ? describe_in_json : describe_in_text)(invocation, listing, &reply.session);
	return NULL;
}

/* Describes a session that cannot be asked, because it is dead or does not answer. */
static void put_unreachable(struct text *out, bool json, const char *name, bool is_dead)
{
	struct document document = document_json_or_plain(out, json);
	put_head(&document, name, is_dead ? "dead" : "unresponsive");
	if (is_dead)
		document_plain(&document, ": its recorder was killed; see 'weft recover'");
	document_close(&document);
	// This makes applications look at the recorders again. One that only counts would otherwise
	// never notice that its recorder has died.
	if (is_dead)
		error_destroy(recovery_discard(NULL, 0));
}

/* Describes one session in the list of all. It adds nothing if the session has just ended. */
static void put_entry(struct invocation *invocation, struct text *out, const char *name, bool json)
{
	scoped(control_reply_destroy) struct control_reply reply;
	struct error *err = client_describe_session(name, &reply);
	enum endpoint_state state = endpoint_state_of(name);
	if (err && state != ENDPOINT_FREE) {
		put_unreachable(out, json, name, state == ENDPOINT_DEAD);
	} else if (!err && json) {
		struct document document = { out, .format = DOCUMENT_JSON };
		put_summary(&document, &reply.session);
		document_close(&document);
	} else if (!err) {
		list_text_summary(out, &reply.session);
	}
	if (error_has_code(err, CONTROL_OTHER_VERSION))
		invocation_warn(invocation, err);
	else
		error_destroy(err);
}

static void list_sessions(struct invocation *invocation, bool json)
{
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	size_t listed = 0;
	for (size_t i = 0; i < names.count; i++) {
		scoped_text struct text entry = { 0 };
		put_entry(invocation, &entry, names.items[i], json);
		if (entry.length && !json) {
			text_puts(&invocation->out,
				  listed ? "\n" : "Available recording sessions:\n");
			text_printf(&invocation->out, "  %zu) ", ++listed);
		}
		text_add(&invocation->out, entry.data, entry.length);
	}
	if (!listed && !json)
		invocation_print(invocation, "Currently no available recording session");
}

static void list_domain_events(struct invocation *invocation, const struct listing *listing,
			       enum domain domain)
{
	scoped(events_request_destroy) struct events_request request = { RULES_INIT,
									 .fields = listing->fields,
									 .json = listing->json };
	const char *kernel_selector = listing->syscalls ? "syscall:*" : "kernel:*";
	struct error *err =
		rules_add_selector(&request.rules, domain == DOMAIN_KERNEL ? kernel_selector : "*");
	if (err || (err = list_events(&request, (char *[]){ NULL }))) {
		fail(err);
		invocation->status = EXIT_FAILURE;
	}
}

static struct error *run(struct invocation *invocation, bool is_status)
{
	struct listing listing = { 0 };
	struct error *err =
		invocation_parse(invocation, &(struct syntax){ !is_status,
							       TAKES_DOMAIN | TAKES_CHANNEL,
							       { { list_options, &listing } } });
	if (err)
		return err;
	client_revive_notifyd(&invocation->client);
	if (is_status)
		invocation->current_session = current_session();
	const char *name = invocation->session_name = is_status ? invocation->current_session :
								  *invocation->args;
	if (name && endpoint_state_of(name) == ENDPOINT_DEAD)
		put_unreachable(&invocation->out, listing.json, name, true);
	else if (name || is_status)
		err = describe(invocation, &listing);
	else if (!invocation->domains[DOMAIN_KERNEL] && !invocation->domains[DOMAIN_APPLICATIONS])
		list_sessions(invocation, listing.json);
	else
		for (int domain = 0; domain < DOMAIN_COUNT; domain++)
			if (invocation->domains[domain])
				list_domain_events(invocation, &listing, domain);
	return err;
}

struct error *list_subcommand(struct invocation *invocation)
{
	return run(invocation, false);
}

struct error *status_subcommand(struct invocation *invocation)
{
	return run(invocation, true);
}
