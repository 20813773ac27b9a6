#include "control/notifyd/notifyd.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/facts.h"
#include "base/file.h"
#include "control/notifyd/notifyd_state.h"

/* For whoever started it to say why. */
#define FIRST_PATIENCE (5 * NS_PER_S)

/* In a live session's place: the operands of its HUB_FOLLOW after its name, each with a NUL. */
#define OFFER_FILE "offer"

struct held_trigger *hub_find(const struct hub *hub, uint64_t id)
{
	for (size_t i = 0; i < hub->trigger_count; i++)
		if (hub->triggers[i].id == id)
			return &hub->triggers[i];
	return NULL;
}

static struct held_trigger *find_named(const struct hub *hub, const char *name)
{
	for (size_t i = 0; i < hub->trigger_count; i++)
		if (strcmp(hub->triggers[i].config.name, name) == 0)
			return &hub->triggers[i];
	return NULL;
}

/* Takes the config. */
static void hold(struct hub *hub, struct trigger_config *config)
{
	struct held_trigger *held = array_push(hub->triggers, hub->trigger_count);
	*held = (struct held_trigger){ *config, ++hub->last_id,
				       .actions = xcalloc(config->action_count,
							  sizeof(*held->actions)) };
	for (size_t i = 0; i < config->action_count; i++)
		held->actions[i].policy.policy = config->actions[i].policy;
	*config = (struct trigger_config){ 0 };
}

static void release(struct hub *hub, struct held_trigger *held)
{
	for (size_t i = 0; i < held->config.action_count; i++)
		free(held->actions[i].last_error);
	free(held->actions);
	trigger_config_destroy(&held->config);
	memmove(held, held + 1, (hub->triggers + --hub->trigger_count - held) * sizeof(*held));
}

static struct error *store(const struct hub *hub)
{
	scoped_text struct text lines = { 0 };
	for (size_t i = 0; i < hub->trigger_count; i++) {
		trigger_config_format(&lines, &hub->triggers[i].config);
		text_putc(&lines, '\n');
	}
	return trigger_configs_store(&lines);
}

/* It answers with the name. */
static struct error *add(struct hub *hub, struct trigger_config *config, struct reply *reply)
{
	for (unsigned number = 0; !config->name; number++) {
		scoped_free char *name = xasprintf("trigger%u", number);
		config->name = find_named(hub, name) ? NULL : take_ptr(&name);
	}
	if (find_named(hub, config->name))
		return error_new("there is a trigger '%s' already; choose another name, or remove "
				 "it",
				 config->name);
	struct error *err = lookouts_check(config);
	if (err)
		return err;
	text_puts(&reply->out, config->name);
	hold(hub, config);
	if ((err = store(hub)) || (err = lookouts_renew(hub))) {
		release(hub, &hub->triggers[hub->trigger_count - 1]);
		error_destroy(store(hub));
	}
	return err;
}

static struct error *take_add(struct hub *hub, struct request *request, struct reply *reply)
{
	scoped(trigger_config_destroy) struct trigger_config config;
	struct error *err = trigger_config_parse(&config, request->folder, request->words + 1);
	return err ? err : add(hub, &config, reply);
}

static bool have_same_words(const struct trigger_config *a, const struct trigger_config *b)
{
	bool is_same = a->words.count == b->words.count;
	for (size_t i = 0; is_same && i < a->words.count; i++)
		is_same = strcmp(a->words.items[i], b->words.items[i]) == 0;
	return is_same;
}

static struct error *take_restore(struct hub *hub, struct request *request, struct reply *reply)
{
	scoped(trigger_config_destroy) struct trigger_config config;
	struct error *err = trigger_config_scan(&config, request->words[1]);
	if (err || !find_named(hub, config.name))
		return err ? err : add(hub, &config, reply);
	// Under any name, since one that was made up gives way to another.
	for (size_t i = 0; i < hub->trigger_count; i++)
		if (have_same_words(&hub->triggers[i].config, &config))
			return NULL;
	if (config.is_unnamed)
		string_set(&config.name, NULL);
	return add(hub, &config, reply);
}

static struct error *take_remove(struct hub *hub, struct request *request, struct reply *reply)
{
	struct held_trigger *held = find_named(hub, request->words[1]);
	if (!held)
		return error_new("there is no trigger '%s'; 'weft list-triggers' shows those that "
				 "there are",
				 request->words[1]);
	release(hub, held);
	// Its events go nowhere even if they are still looked for.
	struct error *warning = lookouts_renew(hub);
	if (warning)
		reply_warn(reply, warning);
	return store(hub);
}

static struct error *take_list(struct hub *hub, struct request *request, struct reply *reply)
{
	hub_list(hub, &reply->out, strcmp(request->words[1], "json") == 0);
	return NULL;
}

static struct error *take_listen(struct hub *hub, struct request *request, struct reply *reply)
{
	struct connection *connection = request->connection;
	struct listener *listener = connection->state = xcalloc(1, sizeof(*listener));
	*listener = (struct listener){ connection, .json = strcmp(request->words[1], "json") == 0 };
	*array_push(hub->listeners, hub->listener_count) = listener;
	connection->is_ending = false;
	connection->may_idle = connection->may_lag = true;
	for (char **name = request->words + 2; *name; name++) {
		strings_add(&listener->names, *name);
		if (!find_named(hub, *name))
			reply_warn(reply, error_new("there is no trigger '%s' yet", *name));
	}
	return NULL;
}

static void forget_listener(struct door *door, struct connection *connection)
{
	struct hub *hub = ((struct daemon *)door)->state;
	struct listener *listener = connection->state;
	for (size_t i = 0; listener && i < hub->listener_count; i++)
		if (hub->listeners[i] == listener)
			hub->listeners[i] = hub->listeners[--hub->listener_count];
	if (listener)
		strings_destroy(&listener->names);
	free(listener);
}

enum { OFFER_PATH, OFFER_PERIOD, OFFER_ADDRESS, OFFER_WORDS };

static struct error *follow(struct hub *hub, const char *session, char *const *offer)
{
	return viewers_follow(&hub->viewers, session, offer[OFFER_PATH],
			      strtoul(offer[OFFER_PERIOD], NULL, 10), offer[OFFER_ADDRESS]);
}

static struct error *take_follow(struct hub *hub, struct request *request,
				 struct reply *reply UNUSED)
{
	char *session = request->words[1], **offer = request->words + 2;
	struct error *err = follow(hub, session, offer);
	if (err)
		return err;
	scoped_text struct text stored = { 0 };
	for (int i = 0; i < OFFER_WORDS; i++)
		text_add(&stored, offer[i], strlen(offer[i]) + 1);
	scoped_fd int fd = place_open(session);
	int code = fd < 0 ? -fd : file_replace(fd, OFFER_FILE, &stored);
	return code ? error_os(code, "cannot note that session '%s' is live", session) : NULL;
}

/* False unless the session is alive and has one. The words lie in the text. */
static bool read_offer(const char *session, struct text *text, char *ret[OFFER_WORDS])
{
	scoped_fd int fd = place_open(session);
	if (place_state(fd) != PLACE_TAKEN || file_read(fd, OFFER_FILE, MIB, text))
		return false;
	char *at = (char *)text_string(text);
	for (int i = 0; i < OFFER_WORDS; i++, at += strlen(at) + 1)
		if ((ret[i] = at) >= text->data + text->length)
			return false;
	return true;
}

static struct error *take_try(struct hub *hub, struct request *request, struct reply *reply UNUSED)
{
	return viewers_try(&hub->viewers, request->words[1]);
}

static struct error *take_fire(struct hub *hub, struct request *request, struct reply *reply UNUSED)
{
	struct held_trigger *held = find_named(hub, request->words[1]);
	if (!held || held->config.condition == CONDITION_EVENT)
		return NULL;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	const char *condition = condition_names[held->config.condition];
	scoped_text struct text line = { 0 };
	scoped_text struct text json = { 0 };
	struct facts facts = { &json, true };
	text_printf(&line, "%s %s", date_format("%H:%M:%S").text, condition);
	text_printf(&json, "{\"time_ns\": %" PRIu64, now);
	facts_text(&facts, "trigger", held->config.name);
	facts_text(&facts, "name", condition);
	facts_plain(&facts, "captures", "[]");
	for (char **fact = request->words + 2; fact[0] && fact[1]; fact += 2) {
		facts_plain(&facts, fact[0], fact[1]);
		text_printf(&line, " %s=", fact[0]);
		escape_terminal(&line, fact[1], strlen(fact[1]));
	}
	text_putc(&line, '\n');
	text_puts(&json, "}\n");
	errands_add(hub, held, now, &line, &json);
	return NULL;
}

static struct error *take_wake(struct hub *hub UNUSED, struct request *request UNUSED,
			       struct reply *reply UNUSED)
{
	return NULL;
}

static void answer(struct daemon *daemon, struct request *request, struct reply *reply)
{
	static const struct {
		const char *word;
		size_t operands;
		struct error *(*take)(struct hub *hub, struct request *request,
				      struct reply *reply);
	} takers[] = {
		{ HUB_ADD, 0, take_add },	{ HUB_RESTORE, 1, take_restore },
		{ HUB_REMOVE, 1, take_remove }, { HUB_LIST, 1, take_list },
		{ HUB_LISTEN, 1, take_listen }, { HUB_FOLLOW, 4, take_follow },
		{ HUB_FIRE, 1, take_fire },	{ HUB_WAKE, 0, take_wake },
		{ HUB_TRY, 1, take_try },
	};
	struct hub *hub = daemon->state;
	size_t operands = 0, i = 0;
	while (request->words[operands + 1])
		operands++;
	while (i < COUNT_OF(takers) &&
	       (strcmp(takers[i].word, *request->words) != 0 || operands < takers[i].operands))
		i++;
	struct error *err = i < COUNT_OF(takers) ? takers[i].take(hub, request, reply) :
						   error_new("that is no command of weft's");
	if (err)
		reply_fail(reply, err, EXIT_FAILURE);
	hub->has_answered = true;
}

/* The triggers and the live sessions of a hub that was killed. */
static void take_over(struct hub *hub)
{
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	struct error *err = trigger_configs_load(&stored);
	for (size_t i = 0; i < stored.count && !err; i++)
		hold(hub, &stored.items[i]);
	if (err || (err = lookouts_renew(hub)))
		daemon_warn(error_context(err, "the stored triggers do not work"));
	scoped(strings_destroy) struct strings names;
	places_list(&names);
	for (size_t i = 0; i < names.count; i++) {
		scoped_text struct text text = { 0 };
		char *offer[OFFER_WORDS];
		if (read_offer(names.items[i], &text, offer) &&
		    (err = follow(hub, names.items[i], offer)))
			daemon_warn(error_context(err, "session '%s' cannot be read live",
						  names.items[i]));
	}
}

static void run(struct daemon *daemon, void *unused UNUSED)
{
	struct hub hub = { daemon, .viewers.server = &daemon->server };
	daemon->state = &hub;
	daemon->answer = answer;
	daemon->door.door.leave = forget_listener;
	take_over(&hub);
	uint64_t began = clock_ns(CLOCK_MONOTONIC);
	for (uint64_t next = 0; daemon_step(daemon, next);) {
		hub.has_news = false;
		uint64_t looks = lookouts_work(&hub), errands = errands_work(&hub);
		next = hub.has_news ? 0 : MIN(looks, errands);
		if (!viewers_sweep(&hub.viewers) && !hub.trigger_count &&
		    !daemon->server.connection_count &&
		    (hub.has_answered || clock_ns(CLOCK_MONOTONIC) > began + FIRST_PATIENCE))
			break;
	}
	lookouts_destroy(&hub);
	errands_destroy(&hub);
	viewers_destroy(&hub.viewers);
	daemon_leave(daemon);
	while (hub.trigger_count)
		release(&hub, hub.triggers);
	free(hub.triggers);
	free(hub.listeners);
}

struct error *hub_call(struct call *call, const char *folder, char *const *words, struct reply *ret)
{
	struct error *err = NULL;
	*call = (struct call){ .fd = -1 };
	*ret = (struct reply){ 0 };
	// It may be ending, or starting for another command, just now.
	for (int tries = 0; tries < 1000; tries++) {
		call_destroy(call);
		error_destroy(err);
		if (!(err = call_begin(call, THE_HUB, folder, words)) &&
		    !(err = call_finish(call, CALL_LONG, ret)))
			return NULL;
		if (err->code != ENOENT && err->code != ECONNREFUSED && err->code != ECONNRESET)
			return err;
		struct error *refusal = daemon_start(THE_HUB, run, NULL);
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

bool hub_is_missing(void)
{
	if (place_state_of(THE_HUB) == PLACE_TAKEN)
		return false;
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	error_destroy(trigger_configs_load(&stored));
	scoped(strings_destroy) struct strings names;
	places_list(&names);
	scoped_text struct text text = { 0 };
	bool has_work = stored.count;
	for (size_t i = 0; i < names.count && !has_work; i++)
		has_work = read_offer(names.items[i], &text, (char *[OFFER_WORDS]){ 0 });
	return has_work;
}

struct error *hub_tell(char *const *words)
{
	scoped(call_destroy) struct call call;
	return call_begin(&call, THE_HUB, "/", words);
}
