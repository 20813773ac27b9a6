/*
 * Sends a request to a session or to the notification daemon, and receives the reply. Nothing here
 * prints, exits or starts a process. A `session` argument is a session's name, or NOTIFYD_ENDPOINT
 * for the daemon.
 *
 * A function that takes a reply always fills it in, and the caller destroys it. After an error,
 * only the reply's warnings mean anything. The error's code is one of those in error_code.h.
 */
#pragma once

#include "control/api/error_code.h"
#include "control/api/messages.h"
#include "control/ipc/endpoint.h"

/* Timeouts in milliseconds: for a quick request, and for one that may write or attach a lot. */
enum { CALL_BRIEF = 5000, CALL_LONG = 600000 };

/*
 * Sends a request, and waits for its reply. The timeout is CALL_BRIEF if `request->is_unattended`
 * is set, and otherwise CALL_LONG.
 */
struct error *control_ask(const char *session, const struct control_request *request,
			  struct control_reply *reply);

/* A request whose reply is awaited. Use it to go on with other work in the meantime. */
struct control_call {
	int fd; /* -1 if there is no connection */
	char *session;
	enum request_kind kind;
	struct text out; /* what has yet to be sent */
	struct text in;	 /* what has been received; after the reply, any bytes that followed it */
};

/*
 * Connects, and sends as much of `request` as it can without waiting. The caller destroys `call`,
 * even after an error.
 */
struct error *control_call_begin(struct control_call *call, const char *session,
				 const struct control_request *request);
/*
 * Sends and receives what it can without waiting. Returns true if the call is over, and then
 * `*ret_err` is its outcome.
 */
bool control_call_poll(struct control_call *call, struct control_reply *reply,
		       struct error **ret_err);
/* Waits for the reply. It fails if the process is silent for `timeout` milliseconds. */
struct error *control_call_wait(struct control_call *call, int timeout,
				struct control_reply *reply);
void control_call_destroy(struct control_call *call);
