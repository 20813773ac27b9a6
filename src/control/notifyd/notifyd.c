#include "control/notifyd/notifyd.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/escape.h"
#include "control/api/daemon.h"
#include "control/config/trigger_store.h"
#include "control/live/live_server.h"
#include "control/notifyd/live_offers.h"
#include "control/notifyd/trigger_recorders.h"

/* How long a new daemon with nothing to do waits for the request that it was started for. */
#define FIRST_REQUEST_TIMEOUT (5 * NS_PER_S)

struct notifyd {
	struct daemon *daemon;
	struct trigger_table triggers;
	struct subscribers subscribers;
	struct action_queue queue;
	struct trigger_recorders recorders;
	struct live_server live_server;
	bool has_answered;
};

static bool have_same_words(const struct trigger_config *a, const struct trigger_config *b)
{
	bool is_same = a->words.count == b->words.count;
	for (size_t i = 0; is_same && i < a->words.count; i++)
		is_same = strcmp(a->words.items[i], b->words.items[i]) == 0;
	return is_same;
}

static struct error *add_trigger(struct notifyd *notifyd, const struct trigger_request *request,
				 struct control_reply *reply)
{
	struct trigger_table *table = &notifyd->triggers;
	const struct trigger_config *sent = &request->config;
	scoped(trigger_config_destroy) struct trigger_config config;
	struct error *err =
		trigger_config_from_words(&config, sent->base.name, sent->directory, &sent->words);
	if (err)
		return err;
	if (request->is_restored && trigger_table_find_name(table, config.base.name)) {
		// An equal trigger may have another name, if its generated name was taken.
		for (size_t i = 0; i < table->count; i++)
			if (have_same_words(&table->entries[i].config, &config))
				return NULL;
		if (config.is_unnamed)
			string_set(&config.base.name, NULL);
	}
	for (unsigned number = 0; !config.base.name; number++) {
		scoped_free char *name = xasprintf("trigger%u", number);
		config.base.name = trigger_table_find_name(table, name) ? NULL : take_ptr(&name);
	}
	if (trigger_table_find_name(table, config.base.name))
		return control_error(
			CONTROL_TRIGGER_EXISTS,
			"there is a trigger '%s' already; choose another name, or remove it",
			config.base.name);
	if ((err = trigger_recorders_check(&notifyd->recorders, &config)))
		return err;
	reply->name = xstrdup(config.base.name);
	struct trigger_entry *entry = trigger_table_add(table, &config);
	if ((err = trigger_table_store(table)) ||
	    (err = trigger_recorders_renew(&notifyd->recorders))) {
		trigger_table_remove(table, entry);
		error_destroy(trigger_table_store(table));
	}
	return err;
}

static struct error *remove_trigger(struct notifyd *notifyd, const char *name,
				    struct control_reply *reply)
{
	struct trigger_entry *entry = trigger_table_find_name(&notifyd->triggers, name);
	if (!entry)
		return control_error(
			CONTROL_NO_TRIGGER,
			"there is no trigger '%s'; 'weft list-triggers' shows those that there are",
			name);
	trigger_table_remove(&notifyd->triggers, entry);
	// If the old recorder has to go on, the removed trigger's hits are ignored.
	struct error *warning = trigger_recorders_renew(&notifyd->recorders);
	if (warning)
		control_reply_warn(reply, warning);
	return trigger_table_store(&notifyd->triggers);
}

static void list_triggers(const struct notifyd *notifyd, struct trigger_list *list)
{
	struct trigger_configs *configs = &list->configs;
	for (size_t i = 0; i < notifyd->triggers.count; i++) {
		struct trigger_config *copy = array_push(configs->items, configs->count);
		codec_copy(trigger_config_codec, copy, &notifyd->triggers.entries[i].config);
	}
	list->lost = notifyd->recorders.lost;
}

static void subscribe(struct notifyd *notifyd, const struct subscription_request *request,
		      struct control_reply *reply)
{
	const struct strings *names = &request->triggers;
	subscribers_add(&notifyd->subscribers, notifyd->daemon->connection, names, request->json);
	for (size_t i = 0; i < names->count; i++)
		if (!trigger_table_find_name(&notifyd->triggers, names->items[i]))
			control_reply_warn(reply, error_new("there is no trigger '%s' yet",
							    names->items[i]));
}

static void forget_subscriber(struct listener *listener, struct connection *connection)
{
	struct notifyd *notifyd = ((struct daemon *)listener)->state;
	subscribers_remove(&notifyd->subscribers, connection);
}

/* Adds a member to both forms of a notification. The line shows the text in JSON's quotes. */
static void put_text(struct text *line, struct document *json, const char *key, const char *text)
{
	scoped_text struct text quoted = { 0 };
	escape_json(&quoted, text, strlen(text));
	text_printf(line, " %s=", key);
	escape_terminal(line, quoted.data, quoted.length);
	document_text(json, key, text);
}

static void report_condition(struct notifyd *notifyd, const struct condition_report *report)
{
	struct trigger_entry *entry = trigger_table_find_name(&notifyd->triggers, report->trigger);
	if (!entry || entry->config.condition == CONDITION_EVENT)
		return;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	enum condition condition = entry->config.condition;
	scoped_text struct text line = { 0 };
	scoped_text struct text json = { 0 };
	struct document document = { &json, .format = DOCUMENT_JSON };
	text_printf(&line, "%s %s", date_format("%H:%M:%S").text, condition_names[condition]);
	document_open_object(&document, NULL);
	document_unsigned(&document, "time_ns", now);
	document_text(&document, "trigger", report->trigger);
	document_text(&document, "name", condition_names[condition]);
	document_strings(&document, "captures", &(struct strings){ 0 });
	put_text(&line, &document, "session", report->session);
	if (report->path) {
		put_text(&line, &document, "trace", report->path);
	} else {
		const char *key = condition == CONDITION_ROTATION_STARTS ? "chunk" : "bytes";
		text_printf(&line, " %s=%" PRIu64, key, report->amount);
		document_unsigned(&document, key, report->amount);
	}
	text_putc(&line, '\n');
	document_close(&document);
	action_queue_add(&notifyd->queue, entry, now, &(struct notification){ line, json });
}

static struct error *serve_offer(struct notifyd *notifyd, const struct live_offer *offer)
{
	return live_server_add_session(&notifyd->live_server, offer->session, offer->path,
				       offer->period, offer->address);
}

static struct error *answer(struct daemon *daemon, const struct control_request *request,
			    struct control_reply *reply)
{
	struct notifyd *notifyd = daemon->state;
	notifyd->has_answered = true;
	switch (request->kind) {
	case REQUEST_PING:
		return NULL;
	case REQUEST_ADD_TRIGGER:
		return add_trigger(notifyd, &request->trigger, reply);
	case REQUEST_REMOVE_TRIGGER:
		return remove_trigger(notifyd, request->name, reply);
	case REQUEST_LIST_TRIGGERS:
		list_triggers(notifyd, &reply->triggers);
		return NULL;
	case REQUEST_SUBSCRIBE:
		subscribe(notifyd, &request->subscription, reply);
		return NULL;
	case REQUEST_REPORT_CONDITION:
		report_condition(notifyd, &request->report);
		return NULL;
	case REQUEST_SERVE_LIVE: {
		struct error *err = serve_offer(notifyd, &request->live);
		return err ? err : live_offer_store(&request->live);
	}
	case REQUEST_CHECK_LIVE_ADDRESS:
		return live_server_check_address(&notifyd->live_server, request->address);
	default:
		return control_error(CONTROL_BAD_MESSAGE,
				     "that request is not for " NOTIFYD_DESCRIPTION);
	}
}

/* Takes up the triggers and the live sessions that an earlier daemon left. */
static void resume(struct notifyd *notifyd)
{
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	struct error *err = trigger_configs_load(&stored);
	for (size_t i = 0; i < stored.count && !err; i++)
		trigger_table_add(&notifyd->triggers, &stored.items[i]);
	if (err || (err = trigger_recorders_renew(&notifyd->recorders)))
		daemon_warn(error_context(err, "the stored triggers do not work"));
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	for (size_t i = 0; i < names.count; i++) {
		scoped_text struct text storage = { 0 };
		struct live_offer offer;
		if (live_offer_load(names.items[i], &storage, &offer) &&
		    (err = serve_offer(notifyd, &offer)))
			daemon_warn(error_context(err, "session '%s' cannot be read live",
						  names.items[i]));
	}
}

static void run(struct daemon *daemon, void *unused UNUSED)
{
	struct notifyd notifyd = {
		daemon,
		.queue = { &daemon->server, &notifyd.triggers,
			   .subscribers = &notifyd.subscribers },
		.recorders = { &notifyd.queue, .warn = daemon_warn },
		.live_server.server = &daemon->server,
	};
	daemon->state = &notifyd;
	daemon->answer = answer;
	daemon->listener.on_close = forget_subscriber;
	resume(&notifyd);
	uint64_t waits_until = clock_ns(CLOCK_MONOTONIC) + FIRST_REQUEST_TIMEOUT;
	for (uint64_t next = 0; daemon_step(daemon, next);) {
		notifyd.subscribers.has_output = false;
		uint64_t next_drain = trigger_recorders_work(&notifyd.recorders);
		subscribers_report_drops(&notifyd.subscribers);
		uint64_t next_timeout = action_queue_work(&notifyd.queue);
		next = notifyd.subscribers.has_output ? 0 : MIN(next_drain, next_timeout);
		if (!live_server_prune(&notifyd.live_server) && !notifyd.triggers.count &&
		    !daemon->server.connection_count &&
		    (notifyd.has_answered || clock_ns(CLOCK_MONOTONIC) > waits_until))
			break;
	}
	trigger_recorders_destroy(&notifyd.recorders);
	action_queue_destroy(&notifyd.queue);
	live_server_destroy(&notifyd.live_server);
	daemon_destroy(daemon);
	trigger_table_destroy(&notifyd.triggers);
	subscribers_destroy(&notifyd.subscribers);
}

struct error *notifyd_start(void)
{
	return daemon_start(NOTIFYD_ENDPOINT, run, NULL);
}

bool notifyd_is_needed(void)
{
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	error_destroy(trigger_configs_load(&stored));
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	scoped_text struct text storage = { 0 };
	bool is_needed = stored.count;
	for (size_t i = 0; i < names.count && !is_needed; i++)
		is_needed = live_offer_load(names.items[i], &storage, &(struct live_offer){ 0 });
	return is_needed;
}
