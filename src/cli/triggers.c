/* The commands for the triggers that outlive sessions. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "cli/results.h"
#include "cli/terminal.h"
#include "cli/verbs.h"
#include "control/hub.h"

static const struct option json_options[] = {
	{ 0, "json", NULL, "print a JSON object on each line", option_flag, 0 },
	{ 0 },
};

struct error *sessions_reload(struct order *order)
{
	scoped(strings_destroy) struct strings names;
	places_list(&names);
	struct error *first = NULL;
	for (size_t i = 0; i < names.count; i++) {
		struct error *err =
			order_ask(order, names.items[i], (char *[]){ SESSION_RELOAD, NULL }, NULL);
		if (err && place_state_of(names.items[i]) == PLACE_TAKEN)
			error_keep(&first,
				   error_context(take_ptr(&err), "session '%s'", names.items[i]));
		error_destroy(err);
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

static struct error *remove_trigger(struct order *order, const char *name)
{
	struct error *err =
		order_ask(order, THE_HUB, (char *[]){ HUB_REMOVE, (char *)name, NULL }, NULL);
	return err ? err : sessions_reload(order);
}

struct error *add_trigger_verb(struct order *order)
{
	scoped(trigger_config_destroy) struct trigger_config trigger = { 0 };
	scoped_text struct text name = { 0 };
	struct error *err = check_place(order);
	*order->words = HUB_ADD;
	if (err || (err = trigger_config_parse(&trigger, order->folder, order->args)) ||
	    (err = order_ask(order, THE_HUB, order->words, &name)))
		return err;
	if ((err = sessions_reload(order)))
		error_destroy(remove_trigger(order, text_string(&name)));
	order_say(order, "Trigger %s added.", text_string(&name));
	return err;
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
	order_say(order, "Trigger %s removed.", *order->args);
	return remove_trigger(order, *order->args);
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
