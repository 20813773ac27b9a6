/*
 * The part that a session's process and the notification daemon have in common: a background
 * process that holds an endpoint, the directory with its socket (control/ipc/endpoint.h), and
 * answers requests there from one thread. Only its own user and root may connect. It has no
 * terminal, so its warnings wait until a user next sends it a request.
 */
#pragma once

#include "control/api/error_code.h"
#include "control/api/messages.h"
#include "control/ipc/endpoint.h"
#include "control/ipc/server.h"

struct daemon {
	/* Must be the first member, so that a pointer to it is a pointer to the daemon. */
	struct listener listener;
	struct endpoint_claim endpoint;
	struct server server;
	int signal_fd;
	bool is_ending;
	struct connection *connection; /* while `answer` runs, the request's connection */

	/*
	 * The process's own data. The `run` function of daemon_start() sets `state` and `answer`
	 * before its first daemon_step().
	 */
	void *state;
	/* Carries out `request` and fills in the empty `reply`, or returns an error. */
	struct error *(*answer)(struct daemon *daemon, const struct control_request *request,
				struct control_reply *reply);
};

/*
 * Claims the endpoint of `session`, and forks a detached process that calls `run` and then exits.
 * Requests can be sent as soon as this returns. If the endpoint is in use, the error's code is
 * CONTROL_SESSION_EXISTS. The caller must have no other threads.
 */
struct error *daemon_start(const char *session, void (*run)(struct daemon *daemon, void *argument),
			   void *argument);
/* Makes `daemon->server` answer requests at `daemon->endpoint`. daemon_start() calls this. */
struct error *daemon_listen(struct daemon *daemon);

/*
 * Waits for work until the CLOCK_MONOTONIC time `until` at the latest, and answers the requests
 * that have come. Returns false once the process should end: after daemon_end(), SIGINT or SIGTERM,
 * or the removal of its endpoint.
 */
bool daemon_step(struct daemon *daemon, uint64_t until);
/* Removes the endpoint at once, so that its name is free. A reply in progress is still sent. */
void daemon_end(struct daemon *daemon);
/* Removes the endpoint, sends the last replies, and closes all connections. */
void daemon_destroy(struct daemon *daemon);

/* Keeps a warning for the next reply that a user will read, and destroys `warning`. */
void daemon_warn(struct error *warning);
