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

static struct error *await_reload(struct invocation *invocation, const char *session,
				  struct reload *reload)
{
	scoped(reply_destroy) struct reply reply = { 0 };
	struct error *err = call_finish(&reload->greeting, CALL_BRIEF, &reply);
	if (err && err->code == ETIMEDOUT) {
		error_destroy(err);
		invocation_warn(invocation, error_new("session '%s' does not answer; it will take "
						      "up the "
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
static struct error *sessions_reload(struct invocation *invocation, const struct strings *names)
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
					    await_reload(invocation, name, &reloads[i]);
		if (err && endpoint_state_of(name) == ENDPOINT_ALIVE)
			error_keep(&first, error_context(take_ptr(&err), "session '%s'", name));
		error_destroy(err);
		call_destroy(&reloads[i].greeting);
		call_destroy(&reloads[i].call);
	}
	return first;
}

struct error *reload_subcommand(struct invocation *invocation)
{
	return session_reload_triggers(invocation->session);
}

static struct error *check_endpoint(const struct invocation *invocation)
{
	return invocation->session ? error_new("triggers are no session's own") : NULL;
}

static struct error *find_sessions(const char *trigger, struct strings *ret)
{
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	struct error *err = trigger_configs_load(&stored);
	for (size_t i = 0; i < stored.count && !err; i++)
		if (strcmp(stored.items[i].base.name, trigger) == 0)
			trigger_config_find_sessions(&stored.items[i], ret);
	return err;
}

struct error *trigger_remove(struct invocation *invocation, const char *name)
{
	scoped(strings_destroy) struct strings sessions = { 0 };
	struct error *err = find_sessions(name, &sessions);
	if (!err)
		err = invocation_ask(invocation, NOTIFYD_ENDPOINT,
				     (char *[]){ NOTIFYD_REMOVE, (char *)name, NULL }, NULL);
	return err ? err : sessions_reload(invocation, &sessions);
}

struct error *trigger_add(struct invocation *invocation, char *const *words, struct text *ret_name)
{
	scoped(strings_destroy) struct strings sessions = { 0 };
	struct error *err = invocation_ask(invocation, NOTIFYD_ENDPOINT, words, ret_name);
	if (err || !ret_name->length)
		return err;
	if ((err = find_sessions(text_string(ret_name), &sessions)) ||
	    (err = sessions_reload(invocation, &sessions)))
		error_destroy(trigger_remove(invocation, text_string(ret_name)));
	return err;
}

struct error *add_trigger_subcommand(struct invocation *invocation)
{
	scoped(trigger_config_destroy) struct trigger_config trigger = { 0 };
	scoped_text struct text name = { 0 };
	struct error *err = check_endpoint(invocation);
	*invocation->words = NOTIFYD_ADD;
	if (err ||
	    (err = trigger_config_parse(&trigger, invocation->directory, invocation->args)) ||
	    (err = exclusions_check(&trigger.rule)) ||
	    (err = trigger_add(invocation, invocation->words, &name)))
		return err;
	invocation_say(invocation, "Added trigger `%s`.", text_string(&name));
	return NULL;
}

struct error *remove_trigger_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 0, "owner-uid", "UID", NULL, option_owner_uid, 0 }, { 0 }
	};
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ "NAME", "Removes a trigger.", 1,
					      .groups = { { "Options", options, NULL } } });
	if (err || (err = check_endpoint(invocation)) || !*invocation->args)
		return err ? err : error_usage("name the trigger");
	invocation_say(invocation, "Removed trigger `%s`.", *invocation->args);
	return trigger_remove(invocation, *invocation->args);
}

struct error *list_triggers_subcommand(struct invocation *invocation)
{
	bool json = false;
	scoped(trigger_configs_destroy) struct trigger_configs stored = { 0 };
	struct error *err = invocation_parse(
		invocation,
		&(struct syntax){ "[OPTION]...",
				  "Shows this user's triggers, how often each was hit, and "
				  "what went wrong.",
				  0, .groups = { { "Options", json_options, &json } } });
	if (err || (err = check_endpoint(invocation)) || (err = trigger_configs_load(&stored)) ||
	    !stored.count)
		return err;
	return invocation_ask(invocation, NOTIFYD_ENDPOINT,
			      (char *[]){ NOTIFYD_LIST, json ? "json" : "text", NULL },
			      &invocation->reply->out);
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

struct error *listen_subcommand(struct invocation *invocation)
{
	bool json = false;
	struct error *err = invocation_parse(
		invocation,
		&(struct syntax){ "[TRIGGER]... [OPTION]...",
				  "Prints the notifications of these triggers, or of all, with "
				  "their captures, until\nit is stopped.",
				  UINT32_MAX, .groups = { { "Options", json_options, &json } } });
	if (err || (err = check_endpoint(invocation)))
		return err;
	scoped_free char **words = NULL;
	size_t count = 0;
	*array_push(words, count) = NOTIFYD_LISTEN;
	*array_push(words, count) = json ? "json" : "text";
	for (char **name = invocation->args; (*array_push(words, count) = *name);)
		name++;
	scoped(call_destroy) struct call call;
	scoped(reply_destroy) struct reply reply;
	if ((err = notifyd_call(&call, invocation->directory, words, &reply)))
		return err;
	invocation_show(invocation, &reply);
	say("listening; press Ctrl-C to stop");
	return pass_on(&call);
}
