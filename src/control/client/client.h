/*
 * The operations of the control API that take more than one request, or that start a process. With
 * control/api/call.h, this is all that a program needs to control sessions and triggers.
 *
 * Nothing here prints or exits. These functions may fork a session's process or the notification
 * daemon, so the caller must have no other threads.
 */
#pragma once

#include "control/api/call.h"

/* Says where the operations' warnings go. Set `on_remote_warning`, and zero the rest. */
struct control_client {
	/* Gets each warning from a session or the daemon as it arrives, and must destroy it. */
	void (*on_remote_warning)(struct error *warning);
	/* Collects the warnings of the operations themselves. The caller shows and frees them. */
	struct strings warnings;
};

/* Adds a warning's message to `client->warnings`, and destroys `warning`. */
void client_warn(struct control_client *client, struct error *warning);

/*
 * Sends a request to a session or to the notification daemon, which is started if it is not
 * running. The reply's warnings go to `client->on_remote_warning`. `reply` may be NULL; otherwise
 * the caller destroys it, even after an error.
 */
struct error *client_ask(struct control_client *client, const char *session,
			 const struct control_request *request, struct control_reply *reply);
/*
 * Starts the notification daemon if there are stored triggers or live sessions, and it is not
 * running. A failure becomes a warning.
 */
void client_revive_notifyd(struct control_client *client);

/*
 * Creates a session, which is stopped at first. It replaces any session of the same name whose
 * process was killed.
 */
struct error *client_create_session(struct control_client *client, struct session_config *config);
/*
 * Returns the error that creating a session with `config` would meet and, if `starts` is true,
 * starting it too. `vacated` lists the output directories of the sessions that the caller will
 * destroy first.
 */
struct error *client_check_session(struct control_client *client,
				   const struct session_config *config, bool starts,
				   const struct strings *vacated);
/*
 * Asks a session for its configuration and state, in `reply->session`. The session keeps its
 * pending warnings for a later reply.
 */
struct error *client_describe_session(const char *session, struct control_reply *reply);
/* Frees the name of a session whose process was killed. Its buffers are left for `weft recover`. */
struct error *client_remove_dead_session(const char *session);

/*
 * Adds a trigger, and waits until the sessions that it concerns have taken it up. If one of them
 * cannot, the trigger is removed again. On success, `*ret_name` is the trigger's name, which the
 * caller frees, or NULL if `trigger->is_restored` is set and the trigger existed already.
 */
struct error *client_add_trigger(struct control_client *client,
				 const struct trigger_request *trigger, char **ret_name);
/* Removes a trigger, and waits until the sessions that it concerns have dropped it. */
struct error *client_remove_trigger(struct control_client *client, const char *name);
/*
 * Subscribes to notifications. They then arrive as lines, first in `ret->in` and then from
 * `ret->fd`. The caller destroys `ret`, even after an error.
 */
struct error *client_subscribe(struct control_client *client,
			       const struct subscription_request *subscription,
			       struct control_call *ret);
