#include "control/ipc/server.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/units.h"

#define STALL_TIMEOUT (10 * NS_PER_S)

/* These limits bound the work in one round, so that no client keeps a recorder from draining. */
enum { CONNECTIONS_MAX = 256, READ_SIZE = 65536, MESSAGES_AT_ONCE = 16 };

struct error *server_init(struct server *server)
{
	*server = (struct server){ .poll_fd = epoll_create1(EPOLL_CLOEXEC) };
	return server->poll_fd < 0 ? error_os(errno, "cannot wait for commands") : NULL;
}

void server_watch(struct server *server, int fd)
{
	epoll_ctl(server->poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

void server_add_listener(struct server *server, struct listener *listener)
{
	*array_push(server->listeners, server->listener_count) = listener;
	server_watch(server, listener->fd);
}

static void close_connection(struct server *server, size_t index)
{
	struct connection *connection = server->connections[index];
	memmove(&server->connections[index], &server->connections[index + 1],
		(--server->connection_count - index) * sizeof(struct connection *));
	if (connection->listener->on_close)
		connection->listener->on_close(connection->listener, connection);
	close(connection->fd);
	text_destroy(&connection->in);
	text_destroy(&connection->out);
	free(connection);
}

void server_remove_listener(struct server *server, struct listener *listener)
{
	for (size_t i = server->connection_count; i-- > 0;)
		if (server->connections[i]->listener == listener)
			close_connection(server, i);
	for (size_t i = 0; i < server->listener_count; i++)
		if (server->listeners[i] == listener)
			server->listeners[i] = server->listeners[--server->listener_count];
}

/*
 * Returns whether a listener can have one more connection. At the limit, it closes the oldest
 * connection that has not yet earned the right to idle. The limit is for each listener, so that
 * live readers cannot keep commands out.
 */
static bool make_room(struct server *server, const struct listener *listener)
{
	size_t count = 0, evicted = SIZE_MAX;
	for (size_t i = server->connection_count; i-- > 0;) {
		const struct connection *connection = server->connections[i];
		count += connection->listener == listener;
		evicted = connection->listener == listener && !connection->may_idle ? i : evicted;
	}
	if (count == CONNECTIONS_MAX && evicted != SIZE_MAX)
		close_connection(server, evicted);
	return count < CONNECTIONS_MAX || evicted != SIZE_MAX;
}

static void accept_connections(struct server *server, struct listener *listener)
{
	for (int i = 0; i < MESSAGES_AT_ONCE; i++) {
		scoped_fd int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd < 0)
			return;
		if (!listener->accepts(listener, fd) || !make_room(server, listener))
			continue;
		server_watch(server, fd);
		struct connection *connection = xcalloc(1, sizeof(*connection));
		*connection = (struct connection){ take_fd(&fd), listener,
						   .last_progress = clock_ns(CLOCK_MONOTONIC) };
		*array_push(server->connections, server->connection_count) = connection;
	}
}

static void consume(struct connection *connection, struct text *text, size_t size)
{
	memmove(text->data, text->data + size, text->length -= size);
	connection->last_progress = clock_ns(CLOCK_MONOTONIC);
}

/* Returns false if the connection is broken. */
static bool send_some(struct connection *connection)
{
	struct text *out = &connection->out;
	ssize_t sent = out->length ? send(connection->fd, out->data, out->length, MSG_NOSIGNAL) : 0;
	if (sent > 0)
		consume(connection, out, sent);
	return sent >= 0 || errno == EAGAIN;
}

/* Returns false if the connection should be closed. Sets `*has_more` if it left messages unread. */
static bool serve(struct server *server, struct connection *connection, bool *has_more)
{
	struct text *in = &connection->in;
	bool is_open = send_some(connection);
	// A client that does not read its replies gets no more of its messages handled.
	for (int taken = 0; is_open && !connection->out.length && !connection->is_ending;) {
		size_t size = in->length ?
				      connection->listener->handle_message(connection->listener,
									   connection) :
				      0;
		if (size) {
			consume(connection, in, size);
			is_open = send_some(connection);
			if ((*has_more |= ++taken == MESSAGES_AT_ONCE))
				break;
			continue;
		}
		ssize_t got =
			connection->is_ending ?
				-1 :
				recv(connection->fd, text_reserve(in, READ_SIZE), READ_SIZE, 0);
		if (got > 0 && !in->length)
			connection->last_progress = clock_ns(CLOCK_MONOTONIC);
		in->length += MAX(got, 0);
		is_open = got > 0 || connection->is_ending || (got < 0 && errno == EAGAIN);
		if (got <= 0)
			break;
	}
	if (connection->waits_to_write != (connection->out.length != 0)) {
		connection->waits_to_write = connection->out.length;
		epoll_ctl(server->poll_fd, EPOLL_CTL_MOD, connection->fd,
			  &(struct epoll_event){ .events = connection->waits_to_write ? EPOLLOUT :
											EPOLLIN });
	}
	return is_open && (connection->out.length || !connection->is_ending);
}

uint64_t server_work(struct server *server)
{
	for (size_t i = 0; i < server->listener_count; i++)
		accept_connections(server, server->listeners[i]);
	uint64_t next = UINT64_MAX;
	for (size_t i = 0; i < server->connection_count;) {
		struct connection *connection = server->connections[i];
		bool has_more = false, is_open = serve(server, connection, &has_more);
		bool has_deadline = !connection->may_idle || connection->in.length ||
				    (connection->out.length && !connection->may_lag);
		uint64_t deadline = has_deadline ? connection->last_progress + STALL_TIMEOUT :
						   UINT64_MAX;
		if (!is_open || deadline <= clock_ns(CLOCK_MONOTONIC)) {
			close_connection(server, i);
			continue;
		}
		next = has_more ? 0 : MIN(next, deadline);
		i++;
	}
	return next;
}

void server_destroy(struct server *server)
{
	while (server->connection_count) {
		struct connection *last = server->connections[server->connection_count - 1];
		for (int tries = 0; tries < 200 && send_some(last) && last->out.length; tries++)
			usleep(1000);
		close_connection(server, server->connection_count - 1);
	}
	free(server->connections);
	free(server->listeners);
	close_indirect(&server->poll_fd);
}
