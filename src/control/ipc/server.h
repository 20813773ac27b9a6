/*
 * Serves the connections of some listening sockets from one thread, and never waits for any of
 * them. One that stalls in the middle of a message is closed.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct connection {
	int fd;
	struct listener *listener;
	struct text in; /* what has come, and is not yet taken */
	struct text out;
	bool is_ending; /* once out has gone */
	bool may_idle;	/* between messages */
	bool may_lag;	/* behind what it is sent */
	void *state;
	uint64_t last_progress;
	bool waits_to_write;
};

struct listener {
	int fd;
	/* Whether a new connection may stay. */
	bool (*accepts)(struct listener *listener, int fd);
	/* Handles the first message, and gives its size, or 0 if it is not all there. */
	size_t (*handle_message)(struct listener *listener, struct connection *connection);
	/* May be NULL. */
	void (*on_close)(struct listener *listener, struct connection *connection);
};

struct server {
	int poll_fd;
	struct listener **listeners;
	size_t listener_count;
	struct connection **connections;
	size_t connection_count;
};

struct error *server_init(struct server *server);
/* Gives those who have replies waiting a moment to take them. */
void server_destroy(struct server *server);

/* Has poll_fd be readable when this is, until it is closed. */
void server_watch(struct server *server, int fd);
/* The door is borrowed, with its descriptor. Removing it ends its connections. */
void server_add_listener(struct server *server, struct listener *listener);
void server_remove_listener(struct server *server, struct listener *listener);

/* Gives by when it wants to be called again. */
uint64_t server_work(struct server *server);
