#include "control/notifyd/notifyd.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/document.h"
#include "base/escape.h"
#include "base/file.h"
#include "control/ipc/daemon.h"
#include "control/live/live_server.h"
#include "control/notifyd/list_triggers.h"
#include "control/notifyd/trigger_recorders.h"

/* For whoever started it to say why. */
#define FIRST_PATIENCE (5 * NS_PER_S)

/* In a live session's place: the operands of its NOTIFYD_FOLLOW after its name, each with a NUL. */
#define OFFER_FILE "offer"

struct notifyd {
	struct trigger_table triggers;
	struct subscribers subscribers;
	struct action_queue queue;
	struct trigger_recorders recorders;
	struct live_server live_server;
	bool has_answered;
};

/* It answers with the name. */
static struct error *add(struct notifyd *notifyd, struct trigger_config *config,
			 struct reply *reply)
{
	for (unsigned number = 0; !config->base.name; number++) {
		scoped_free char *name = xasprintf("trigger%u", number);
		config->base.name =
			trigger_table_find_name(&notifyd->triggers, name) ? NULL : take_ptr(&name);
	}
	if (trigger_table_find_name(&notifyd->triggers, config->base.name))
		return error_new("there is a trigger '%s' already; choose another name, or remove "
				 "it",
				 config->base.name);
	struct error *err = trigger_recorders_check(&notifyd->recorders, config);
	if (err)
		return err;
	text_puts(&reply->out, config->base.name);
	trigger_table_add(&notifyd->triggers, config);
	if ((err = trigger_table_store(&notifyd->triggers)) ||
	    (err = trigger_recorders_renew(&notifyd->recorders))) {
		trigger_table_remove(&notifyd->triggers,
				     &notifyd->triggers.entries[notifyd->triggers.count - 1]);
		error_destroy(trigger_table_store(&notifyd->triggers));
	}
	return err;
}

static struct error *take_add(struct notifyd *notifyd, struct request *request, struct reply *reply)
{
	scoped(trigger_config_destroy) struct trigger_config config;
	struct error *err = trigger_config_parse(&config, request->directory, request->words + 1);
	return err ? err : add(notifyd, &config, reply);
}

static bool have_same_words(const struct trigger_config *a, const struct trigger_config *b)
{
	bool is_same = a->words.count == b->words.count;
	for (size_t i = 0; is_same && i < a->words.count; i++)
		is_same = strcmp(a->words.items[i], b->words.items[i]) == 0;
	return is_same;
}

static struct error *take_restore(struct notifyd *notifyd, struct request *request,
				  struct reply *reply)
{
	scoped(trigger_config_destroy) struct trigger_config config;
	struct error *err = trigger_config_from_line(&config, request->words[1]);
	if (err || !trigger_table_find_name(&notifyd->triggers, config.base.name))
		return err ? err : add(notifyd, &config, reply);
	// Under any name, since one that was made up gives way to another.
	for (size_t i = 0; i < notifyd->triggers.count; i++)
		if (have_same_words(&notifyd->triggers.entries[i].config, &config))
			return NULL;
	if (config.is_unnamed)
		string_set(&config.base.name, NULL);
	return add(notifyd, &config, reply);
}

static struct error *take_remove(struct notifyd *notifyd, struct request *request,
				 struct reply *reply)
{
	struct trigger_entry *held = trigger_table_find_name(&notifyd->triggers, request->words[1]);
	if (!held)
		return error_new("there is no trigger '%s'; 'weft list-triggers' shows those that "
				 "there are",
				 request->words[1]);
	trigger_table_remove(&notifyd->triggers, held);
	// Its events go nowhere even if they are still looked for.
	struct error *warning = trigger_recorders_renew(&notifyd->recorders);
	if (warning)
		reply_warn(reply, warning);
	return trigger_table_store(&notifyd->triggers);
}

static struct error *take_list(struct notifyd *notifyd, struct request *request,
			       struct reply *reply)
{
	struct document document =
		document_json_or_plain(&reply->out, strcmp(request->words[1], "json") == 0);
	list_triggers(&notifyd->triggers, notifyd->recorders.lost, &document);
	return NULL;
}

static struct error *take_listen(struct notifyd *notifyd, struct request *request,
				 struct reply *reply)
{
	scoped(strings_destroy) struct strings names = { 0 };
	for (char **name = request->words + 2; *name; name++) {
		strings_add(&names, *name);
		if (!trigger_table_find_name(&notifyd->triggers, *name))
			reply_warn(reply, error_new("there is no trigger '%s' yet", *name));
	}
	subscribers_add(&notifyd->subscribers, request->connection, &names,
			strcmp(request->words[1], "json") == 0);
	return NULL;
}

static void forget_subscriber(struct listener *listener, struct connection *connection)
{
	struct notifyd *notifyd = ((struct daemon *)listener)->state;
	subscribers_remove(&notifyd->subscribers, connection);
}

enum { OFFER_PATH, OFFER_PERIOD, OFFER_ADDRESS, OFFER_WORDS };

static struct error *follow(struct notifyd *notifyd, const char *session, char *const *offer)
{
	return live_server_add_session(&notifyd->live_server, session, offer[OFFER_PATH],
				       strtoul(offer[OFFER_PERIOD], NULL, 10),
				       offer[OFFER_ADDRESS]);
}

static struct error *take_follow(struct notifyd *notifyd, struct request *request,
				 struct reply *reply UNUSED)
{
	char *session = request->words[1], **offer = request->words + 2;
	struct error *err = follow(notifyd, session, offer);
	if (err)
		return err;
	scoped_text struct text stored = { 0 };
	for (int i = 0; i < OFFER_WORDS; i++)
		text_add(&stored, offer[i], strlen(offer[i]) + 1);
	scoped_fd int fd = endpoint_open(session);
	int code = fd < 0 ? -fd : file_replace(fd, OFFER_FILE, &stored);
	return code ? error_os(code, "cannot note that session '%s' is live", session) : NULL;
}

/* False unless the session is alive and has one. The words lie in the text. */
static bool read_offer(const char *session, struct text *text, char *ret[OFFER_WORDS])
{
	scoped_fd int fd = endpoint_open(session);
	if (endpoint_state(fd) != ENDPOINT_ALIVE || file_read(fd, OFFER_FILE, MIB, text))
		return false;
	char *at = (char *)text_string(text);
	for (int i = 0; i < OFFER_WORDS; i++, at += strlen(at) + 1)
		if ((ret[i] = at) >= text->data + text->length)
			return false;
	return true;
}

static struct error *take_try(struct notifyd *notifyd, struct request *request,
			      struct reply *reply UNUSED)
{
	return live_server_check_address(&notifyd->live_server, request->words[1]);
}

static struct error *take_fire(struct notifyd *notifyd, struct request *request,
			       struct reply *reply UNUSED)
{
	struct trigger_entry *held = trigger_table_find_name(&notifyd->triggers, request->words[1]);
	if (!held || held->config.condition == CONDITION_EVENT)
		return NULL;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	const char *condition = condition_names[held->config.condition];
	scoped_text struct text line = { 0 };
	scoped_text struct text json = { 0 };
	struct document document = { &json, .format = DOCUMENT_JSON };
	text_printf(&line, "%s %s", date_format("%H:%M:%S").text, condition);
	document_open_object(&document, NULL);
	document_unsigned(&document, "time_ns", now);
	document_text(&document, "trigger", held->config.base.name);
	document_text(&document, "name", condition);
	document_strings(&document, "captures", &(struct strings){ 0 });
	for (char **fact = request->words + 2; fact[0] && fact[1]; fact += 2) {
		text_puts(document_json_value(&document, fact[0]), fact[1]);
		text_printf(&line, " %s=", fact[0]);
		escape_terminal(&line, fact[1], strlen(fact[1]));
	}
	text_putc(&line, '\n');
	document_close(&document);
	action_queue_add(&notifyd->queue, held, now, &(struct notification){ line, json });
	return NULL;
}

static struct error *take_wake(struct notifyd *notifyd UNUSED, struct request *request UNUSED,
			       struct reply *reply UNUSED)
{
	return NULL;
}

static void answer(struct daemon *daemon, struct request *request, struct reply *reply)
{
	static const struct {
		const char *word;
		size_t operands;
		struct error *(*take)(struct notifyd *notifyd, struct request *request,
				      struct reply *reply);
	} takers[] = {
		{ NOTIFYD_ADD, 0, take_add },	    { NOTIFYD_RESTORE, 1, take_restore },
		{ NOTIFYD_REMOVE, 1, take_remove }, { NOTIFYD_LIST, 1, take_list },
		{ NOTIFYD_LISTEN, 1, take_listen }, { NOTIFYD_FOLLOW, 4, take_follow },
		{ NOTIFYD_FIRE, 1, take_fire },	    { NOTIFYD_WAKE, 0, take_wake },
		{ NOTIFYD_TRY, 1, take_try },
	};
	struct notifyd *notifyd = daemon->state;
	size_t operands = 0, i = 0;
	while (request->words[operands + 1])
		operands++;
	while (i < COUNT_OF(takers) &&
	       (strcmp(takers[i].word, *request->words) != 0 || operands < takers[i].operands))
		i++;
	struct error *err = i < COUNT_OF(takers) ? takers[i].take(notifyd, request, reply) :
						   error_new("that is no command of weft's");
	if (err)
		reply_fail(reply, err, EXIT_FAILURE);
	notifyd->has_answered = true;
}

/* The triggers and the live sessions of a hub that was killed. */
static void take_over(struct notifyd *notifyd)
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
		scoped_text struct text text = { 0 };
		char *offer[OFFER_WORDS];
		if (read_offer(names.items[i], &text, offer) &&
		    (err = follow(notifyd, names.items[i], offer)))
			daemon_warn(error_context(err, "session '%s' cannot be read live",
						  names.items[i]));
	}
}

static void run(struct daemon *daemon, void *unused UNUSED)
{
	struct notifyd notifyd = {
		.queue = { &daemon->server, &notifyd.triggers,
			   .subscribers = &notifyd.subscribers },
		.recorders = { &notifyd.queue, .warn = daemon_warn },
		.live_server.server = &daemon->server,
	};
	daemon->state = &notifyd;
	daemon->answer = answer;
	daemon->listener.listener.on_close = forget_subscriber;
	take_over(&notifyd);
	uint64_t began = clock_ns(CLOCK_MONOTONIC);
	for (uint64_t next = 0; daemon_step(daemon, next);) {
		notifyd.subscribers.has_output = false;
		uint64_t next_drain = trigger_recorders_work(&notifyd.recorders);
		subscribers_report_drops(&notifyd.subscribers);
		uint64_t next_timeout = action_queue_work(&notifyd.queue);
		next = notifyd.subscribers.has_output ? 0 : MIN(next_drain, next_timeout);
		if (!live_server_prune(&notifyd.live_server) && !notifyd.triggers.count &&
		    !daemon->server.connection_count &&
		    (notifyd.has_answered || clock_ns(CLOCK_MONOTONIC) > began + FIRST_PATIENCE))
			break;
	}
	trigger_recorders_destroy(&notifyd.recorders);
	action_queue_destroy(&notifyd.queue);
	live_server_destroy(&notifyd.live_server);
	daemon_leave(daemon);
	trigger_table_destroy(&notifyd.triggers);
	subscribers_destroy(&notifyd.subscribers);
}

struct error *notifyd_call(struct call *call, const char *directory, char *const *words,
			   struct reply *ret)
{
	struct error *err = NULL;
	*call = (struct call){ .fd = -1 };
	*ret = (struct reply){ 0 };
	// It may be ending, or starting for another command, just now.
	for (int tries = 0; tries < 1000; tries++) {
		call_destroy(call);
		error_destroy(err);
		if (!(err = call_begin(call, NOTIFYD_ENDPOINT, directory, words)) &&
		    !(err = call_finish(call, CALL_LONG, ret)))
			return NULL;
		if (err->code != ENOENT && err->code != ECONNREFUSED && err->code != ECONNRESET)
			return err;
		struct error *refusal = daemon_start(NOTIFYD_ENDPOINT, run, NULL);
		if (refusal && refusal->code != EEXIST) {
			error_destroy(err);
			return refusal;
		}
		error_destroy(refusal);
		usleep(refusal ? 5000 : 0);
		tries += err->code == ECONNRESET ? 100 : 0;
	}
	return err;
}

bool notifyd_is_missing(void)
{
	if (endpoint_state_of(NOTIFYD_ENDPOINT) == ENDPOINT_ALIVE)
		return false;
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	error_destroy(trigger_configs_load(&stored));
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	scoped_text struct text text = { 0 };
	bool has_work = stored.count;
	for (size_t i = 0; i < names.count && !has_work; i++)
		has_work = read_offer(names.items[i], &text, (char *[OFFER_WORDS]){ 0 });
	return has_work;
}

struct error *notifyd_tell(char *const *words)
{
	scoped(call_destroy) struct call call;
	return call_begin(&call, NOTIFYD_ENDPOINT, "/", words);
}
