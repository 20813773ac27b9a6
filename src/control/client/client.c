#include "control/client/client.h"

#include <unistd.h>

#include "control/config/trigger_store.h"
#include "control/live/live_server.h"
#include "control/notifyd/notifyd.h"
#include "control/session/process.h"
#include "control/session/session.h"
#include "record/recovery.h"
#include "sink/directory.h"

/* The most milliseconds for which a busy or stalled notification daemon holds up a new session. */
enum { VERSION_CHECK_TIMEOUT = 250 };

void client_warn(struct control_client *client, struct error *warning)
{
	strings_add(&client->warnings, warning->message);
	error_destroy(warning);
}

static void relay_warnings(const struct control_client *client, const struct control_reply *reply)
{
	for (size_t i = 0; i < reply->warnings.count; i++)
		client->on_remote_warning(error_new("%s", reply->warnings.items[i]));
}

/* Calls the notification daemon, starting it if need be. `call` is left open. */
static struct error *call_notifyd(struct control_call *call, const struct control_request *request,
				  struct control_reply *reply)
{
	struct error *err = NULL;
	*call = (struct control_call){ .fd = -1 };
	control_reply_init(reply, request->kind);
	// The daemon may be exiting just now, or another command may be starting it.
	for (int tries = 0; tries < 1000; tries++) {
		control_call_destroy(call);
		error_destroy(err);
		if (!(err = control_call_begin(call, NOTIFYD_ENDPOINT, request)))
			err = control_call_wait(call, CALL_LONG, reply);
		if (!error_has_code(err, CONTROL_NO_NOTIFYD) &&
		    !error_has_code(err, CONTROL_ENDING) &&
		    !error_has_code(err, CONTROL_DISCONNECTED))
			return err;
		struct error *failure = notifyd_start();
		if (failure && !error_has_code(failure, CONTROL_SESSION_EXISTS)) {
			error_destroy(err);
			return failure;
		}
		usleep(failure ? 5000 : 0);
		error_destroy(failure);
		// A daemon that keeps dying at this request gets far fewer tries.
		tries += error_has_code(err, CONTROL_DISCONNECTED) ? 100 : 0;
	}
	return err;
}

struct error *client_ask(struct control_client *client, const char *session,
			 const struct control_request *request, struct control_reply *reply)
{
	scoped(control_call_destroy) struct control_call call = { .fd = -1 };
	scoped(control_reply_destroy) struct control_reply unwanted = { 0 };
	reply = reply ? reply : &unwanted;
	struct error *err = session ? control_ask(session, request, reply) :
				      call_notifyd(&call, request, reply);
	relay_warnings(client, reply);
	return err;
}

void client_revive_notifyd(struct control_client *client)
{
	if (endpoint_state_of(NOTIFYD_ENDPOINT) == ENDPOINT_ALIVE || !notifyd_is_needed())
		return;
	struct error *err = client_ask(client, NOTIFYD_ENDPOINT,
				       &(struct control_request){ .kind = REQUEST_PING }, NULL);
	if (err)
		client_warn(client, error_context(err, "triggers and live reading do not work"));
}

/*
 * Warns if the daemon is of another version. Its triggers would otherwise fail in silence, because
 * a session does not read the replies to its reports. No answer is no error.
 */
static void check_notifyd_version(struct control_client *client)
{
	const struct control_request ping = { REQUEST_PING, .is_unattended = true };
	scoped(control_call_destroy) struct control_call call;
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = control_call_begin(&call, NOTIFYD_ENDPOINT, &ping);
	if (!err)
		err = control_call_wait(&call, VERSION_CHECK_TIMEOUT, &reply);
	if (error_has_code(err, CONTROL_OTHER_VERSION))
		client_warn(client, error_context(err, "triggers cannot act on this session"));
	else
		error_destroy(err);
}

static char *live_address(const struct session_config *config)
{
	char *address = config->live_address ? config->live_address : getenv(LIVE_ADDRESS_VARIABLE);
	return address && *address ? address : LIVE_ADDRESS_DEFAULT;
}

static struct error *serve_live(struct control_client *client, const struct session_config *config)
{
	const struct control_request request = {
		REQUEST_SERVE_LIVE,
		.live = { config->name, config->path, config->live_timer, live_address(config) },
	};
	struct error *err = client_ask(client, NOTIFYD_ENDPOINT, &request, NULL);
	if (err)
		error_destroy(client_ask(client, config->name,
					 &(struct control_request){ .kind = REQUEST_DESTROY },
					 NULL));
	return err;
}

struct error *client_create_session(struct control_client *client, struct session_config *config)
{
	struct error *err = session_config_check(config);
	if (!err && endpoint_state_of(config->name) == ENDPOINT_DEAD)
		error_destroy(client_remove_dead_session(config->name));
	if (err || (err = session_process_start(config)) ||
	    (err = client_ask(client, config->name,
			      &(struct control_request){ .kind = REQUEST_PING }, NULL)))
		return err;
	client_revive_notifyd(client);
	if (config->mode == MODE_LIVE)
		return serve_live(client, config);
	check_notifyd_version(client);
	return NULL;
}

struct error *client_check_session(struct control_client *client,
				   const struct session_config *config, bool starts,
				   const struct strings *vacated)
{
	struct error *err = session_check(config, starts);
	if (!err && starts && config->path)
		err = directory_check_reuse(config->path, vacated);
	if (err || config->mode != MODE_LIVE)
		return err;
	const struct control_request request = { REQUEST_CHECK_LIVE_ADDRESS,
						 .address = live_address(config) };
	return client_ask(client, NOTIFYD_ENDPOINT, &request, NULL);
}

struct error *client_describe_session(const char *session, struct control_reply *reply)
{
	return control_ask(session,
			   &(struct control_request){ REQUEST_DESCRIBE, .is_unattended = true },
			   reply);
}

struct error *client_remove_dead_session(const char *session)
{
	struct endpoint_claim claim;
	struct error *err = endpoint_claim(session, &claim);
	if (err)
		return err;
	endpoint_remove(&claim);
	return recovery_discard(NULL, 0);
}

/* A reload may take long, so a ping ahead of it shows whether the session is working at all. */
struct reload {
	struct control_call ping, call;
};

static struct error *await_reload(struct control_client *client, const char *session,
				  struct reload *reload)
{
	scoped(control_reply_destroy) struct control_reply reply;
	struct error *err = control_call_wait(&reload->ping, CALL_BRIEF, &reply);
	if (error_has_code(err, CONTROL_TIMED_OUT)) {
		error_destroy(err);
		client_warn(client, error_new("session '%s' does not answer; it will take up the "
					      "change when it goes on",
					      session));
		return NULL;
	}
	control_reply_destroy(&reply);
	return err ? err : control_call_wait(&reload->call, CALL_LONG, &reply);
}

/* Has those of the named sessions that exist read the stored triggers again. */
static struct error *reload_sessions(struct control_client *client, const struct strings *names)
{
	const struct control_request ping = { REQUEST_PING, .is_unattended = true };
	const struct control_request request = { REQUEST_RELOAD_TRIGGERS, .is_unattended = true };
	scoped_free struct reload *reloads = xcalloc(names->count, sizeof(*reloads));
	// All requests are sent first, so that they take effect even if we are interrupted.
	for (size_t i = 0; i < names->count; i++) {
		error_destroy(control_call_begin(&reloads[i].ping, names->items[i], &ping));
		error_destroy(control_call_begin(&reloads[i].call, names->items[i], &request));
	}
	struct error *first = NULL;
	for (size_t i = 0; i < names->count; i++) {
		const char *name = names->items[i];
		bool is_connected = reloads[i].ping.fd >= 0 && reloads[i].call.fd >= 0;
		struct error *err = is_connected ? await_reload(client, name, &reloads[i]) : NULL;
		if (err && endpoint_state_of(name) == ENDPOINT_ALIVE)
			error_keep_first(&first,
					 error_context(take_ptr(&err),
						       "cannot update the triggers of session '%s'",
						       name));
		error_destroy(err);
		control_call_destroy(&reloads[i].ping);
		control_call_destroy(&reloads[i].call);
	}
	return first;
}

struct error *client_remove_trigger(struct control_client *client, const char *name)
{
	scoped(strings_destroy) struct strings sessions = { 0 };
	scoped(trigger_configs_destroy) struct trigger_configs stored;
	struct error *err = trigger_configs_load(&stored);
	for (size_t i = 0; i < stored.count && !err; i++)
		if (strcmp(stored.items[i].base.name, name) == 0)
			trigger_config_find_sessions(&stored.items[i], &sessions);
	const struct control_request request = { REQUEST_REMOVE_TRIGGER, .name = (char *)name };
	if (!err)
		err = client_ask(client, NOTIFYD_ENDPOINT, &request, NULL);
	return err ? err : reload_sessions(client, &sessions);
}

struct error *client_add_trigger(struct control_client *client,
				 const struct trigger_request *trigger, char **ret_name)
{
	const struct control_request request = { REQUEST_ADD_TRIGGER, .trigger = *trigger };
	scoped(control_reply_destroy) struct control_reply reply;
	struct error *err = client_ask(client, NOTIFYD_ENDPOINT, &request, &reply);
	*ret_name = NULL;
	if (!err && !reply.name && !trigger->is_restored)
		return control_error(CONTROL_BAD_MESSAGE,
				     NOTIFYD_DESCRIPTION " gave the trigger no name");
	if (err || !reply.name)
		return err;
	scoped(strings_destroy) struct strings sessions = { 0 };
	trigger_config_find_sessions(&trigger->config, &sessions);
	if ((err = reload_sessions(client, &sessions)))
		error_destroy(client_remove_trigger(client, reply.name));
	else
		*ret_name = take_ptr(&reply.name);
	return err;
}

struct error *client_subscribe(struct control_client *client,
			       const struct subscription_request *subscription,
			       struct control_call *ret)
{
	const struct control_request request = { REQUEST_SUBSCRIBE, .subscription = *subscription };
	scoped(control_reply_destroy) struct control_reply reply;
	struct error *err = call_notifyd(ret, &request, &reply);
	relay_warnings(client, &reply);
	return err;
}
