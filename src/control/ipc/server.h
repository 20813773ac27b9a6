/*
 * Serves the connections of several listening sockets from one thread, and never waits for any of
 * them. A connection that makes no progress for ten seconds is closed, unless `may_idle` or
 * `may_lag` allows that. Each listener has a limit on its connections, so the clients of one cannot
 * keep out another's.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct connection {
	int fd;
	struct listener *listener;
	struct text in;	 /* bytes that have been received, but not yet handled */
	struct text out; /* bytes that have yet to be sent */
	bool is_ending;	 /* the connection closes once `out` has been sent */
	bool may_idle;	 /* the client may be silent between messages for any time */
	bool may_lag;	 /* with `may_idle`, the client may also leave `out` unread for any time */
	void *state;	 /* for the listener's own use */
	/*
	 * The CLOCK_MONOTONIC time at which a message last began or was handled, or bytes were
	 * sent.
	 */
	uint64_t last_progress;
	bool waits_to_write; /* the server polls for room to send, instead of for input */
};

/* A listening socket, and the protocol that is spoken on its connections. */
struct listener {
	int fd;
	/* Returns whether the peer of a new connection is allowed in. */
	bool (*accepts)(struct listener *listener, int fd);
	/*
	 * Handles the first message in `connection->in`, and appends any reply to `out`. Returns
	 * how many bytes it has used, or 0 if the message is not complete.
	 */
	size_t (*handle_message)(struct listener *listener, struct connection *connection);
	/* An optional callback, which runs just before a connection is closed. */
	void (*on_close)(struct listener *listener, struct connection *connection);
};

struct server {
	int poll_fd; /* a descriptor that is readable whenever server_work() has something to do */
	struct listener **listeners;
	size_t listener_count;
	struct connection **connections;
	size_t connection_count;
};

struct error *server_init(struct server *server);
/* Closes all connections, after giving each client a moment to read its last reply. */
void server_destroy(struct server *server);

/* Makes `server->poll_fd` readable whenever `fd` is, until `fd` is closed. */
void server_watch(struct server *server, int fd);
/* The server borrows `listener` and its descriptor. */
void server_add_listener(struct server *server, struct listener *listener);
/* Closes the listener's connections, but not its own descriptor. */
void server_remove_listener(struct server *server, struct listener *listener);

/*
 * Accepts connections, handles the messages that have come, and sends what it can. Returns the
 * CLOCK_MONOTONIC time by which it must be called again.
 */
uint64_t server_work(struct server *server);
