/* The commands for the triggers that outlive sessions. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "cli/common/exclusions.h"
#include "cli/common/results.h"
#include "cli/common/terminal.h"
#include "cli/lttng/subcommands.h"
#include "control/notifyd/notifyd.h"

static const struct option json_options[] = {
	{ 0, "json", NULL, "print a JSON object on each line", option_flag, 0 },
	{ 0 },
};

/* A reload may have much to attach, so a call ahead of it tells whether the session is at work. */
struct reload {
	struct call greeting, call;
};

static struct error *await_reload(struct order *order, const char *session, struct reload *reload)
{
	scoped(reply_destroy) struct reply reply = { 0 };
	struct error *err = call_finish(&reload->greeting, CALL_BRIEF, &reply);
	if (err && err->code == ETIMEDOUT) {
		error_destroy(err);
		order_warn(order, error_new("session '%s' does not answer; it will take up the "
					    "change when it goes on",
					    session));
		return NULL;
	}
	reply_destroy(&reply);
	if (!err && !(err = call_finish(&reload->call, CALL_LONG, &reply)) && reply.status)
		err = error_new("%s", text_string(&reply.messages));
	return err;
}

/* Has sessions take up the triggers as they now are. */
static struct error *sessions_reload(struct order *order, const struct strings *names)
{
	scoped_free struct reload *reloads = xcalloc(names->count + 1, sizeof(*reloads));
	// All are told first, so that it happens even if this command is interrupted.
	for (size_t i = 0; i < names->count; i++) {
		error_destroy(call_begin(&reloads[i].greeting, names->items[i], "/",
					 (char *[]){ SESSION_PATH, NULL }));
		error_destroy(call_begin(&reloads[i].call, names->items[i], "/",
					 (char *[]){ SESSION_RELOAD, NULL }));
	}
	struct error *first = NULL;
	for (size_t i = 0; i < names->count; i++) {
		const char *name = names->items[i];
		struct error *err = reloads[i].greeting.fd < 0 || reloads[i].call.fd < 0 ?
					    NULL :
					    await_reload(order, name, &reloads[i]);
		if (err && place_state_of(name) == PLACE_TAKEN)
			error_keep(&first, error_context(take_ptr(&err), "session '%s'", name));
		error_destroy(err);
		call_destroy(&reloads[i].greeting);
		call_destroy(&reloads[i].call);
	}
	return first;
}

struct error *reload_verb(struct order *order)
{
	return runner_reload_triggers(order->runner);
}

static struct error *check_place(const struct order *order)
{
	return order->runner ? error_new("triggers are no session's own") : NULL;
}

static struct error *find_sessions(const char *trigger, struct strings *ret)
{
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	struct error *err = trigger_configs_load(&stored);
	for (size_t i = 0; i < stored.count && !err; i++)
		if (strcmp(stored.items[i].name, trigger) == 0)
			trigger_config_find_sessions(&stored.items[i], ret);
	return err;
}

struct error *trigger_remove(struct order *order, const char *name)
{
	scoped(strings_destroy) struct strings sessions = { 0 };
	struct error *err = find_sessions(name, &sessions);
	if (!err)
		err = order_ask(order, THE_HUB, (char *[]){ HUB_REMOVE, (char *)name, NULL }, NULL);
	return err ? err : sessions_reload(order, &sessions);
}

struct error *trigger_add(struct order *order, char *const *words, struct text *ret_name)
{
	scoped(strings_destroy) struct strings sessions = { 0 };
	struct error *err = order_ask(order, THE_HUB, words, ret_name);
	if (err || !ret_name->length)
		return err;
	if ((err = find_sessions(text_string(ret_name), &sessions)) ||
	    (err = sessions_reload(order, &sessions)))
		error_destroy(trigger_remove(order, text_string(ret_name)));
	return err;
}

struct error *add_trigger_verb(struct order *order)
{
	scoped(trigger_config_destroy) struct trigger_config trigger = { 0 };
	scoped_text struct text name = { 0 };
	struct error *err = check_place(order);
	*order->words = HUB_ADD;
	if (err || (err = trigger_config_parse(&trigger, order->folder, order->args)) ||
	    (err = exclusions_check(&trigger.rule)) ||
	    (err = trigger_add(order, order->words, &name)))
		return err;
	order_say(order, "Added trigger `%s`.", text_string(&name));
	return NULL;
}

struct error *remove_trigger_verb(struct order *order)
{
	static const struct option options[] = { { 0, "owner-uid", "UID", NULL, option_owner, 0 },
						 { 0 } };
	struct error *err =
		order_parse(order, &(struct syntax){ "NAME", "Removes a trigger.", 1,
						     .groups = { { "Options", options, NULL } } });
	if (err || (err = check_place(order)) || !*order->args)
		return err ? err : error_usage("name the trigger");
	order_say(order, "Removed trigger `%s`.", *order->args);
	return trigger_remove(order, *order->args);
}

struct error *list_triggers_verb(struct order *order)
{
	bool json = false;
	scoped(trigger_configs_destroy) struct trigger_configs stored = { 0 };
	struct error *err = order_parse(
		order, &(struct syntax){ "[OPTION]...",
					 "Shows this user's triggers, how often each was hit, and "
					 "what went wrong.",
					 0, .groups = { { "Options", json_options, &json } } });
	if (err || (err = check_place(order)) || (err = trigger_configs_load(&stored)) ||
	    !stored.count)
		return err;
	return order_ask(order, THE_HUB, (char *[]){ HUB_LIST, json ? "json" : "text", NULL },
			 &order->reply->out);
}

static struct error *pass_on(struct call *call)
{
	enum { READ_SIZE = 65536 };
	struct results results;
	struct error *err = results_open(&results, NULL);
	text_add(&results.text, call->in.data, call->in.length);
	struct pollfd fds[] = { { call->fd, POLLIN, 0 }, { results.fd, 0, 0 } };
	for (results_flush(&results);
	     !err && !results.code && poll(fds, COUNT_OF(fds), -1) >= 0 && !fds[1].revents;
	     results_flush(&results)) {
		ssize_t got = recv(call->fd, text_room(&results.text, READ_SIZE), READ_SIZE, 0);
		if (got > 0)
			results.text.length += got;
		else if (!got || errno != EAGAIN)
			err = error_new("the process that holds the triggers has ended; any "
					"command for triggers starts it again");
	}
	error_keep(&err, results_close(&results));
	return err;
}

struct error *listen_verb(struct order *order)
{
	bool json = false;
	struct error *err = order_parse(
		order,
		&(struct syntax){ "[TRIGGER]... [OPTION]...",
				  "Prints the notifications of these triggers, or of all, with "
				  "their captures, until\nit is stopped.",
				  UINT32_MAX, .groups = { { "Options", json_options, &json } } });
	if (err || (err = check_place(order)))
		return err;
	scoped_free char **words = NULL;
	size_t count = 0;
	*array_push(words, count) = HUB_LISTEN;
	*array_push(words, count) = json ? "json" : "text";
	for (char **name = order->args; (*array_push(words, count) = *name);)
		name++;
	scoped(call_destroy) struct call call;
	scoped(reply_destroy) struct reply reply;
	if ((err = hub_call(&call, order->folder, words, &reply)))
		return err;
	order_show(order, &reply);
	say("listening; press Ctrl-C to stop");
	return pass_on(&call);
}
