#include "control/live/live_server.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/cursor.h"
#include "control/ipc/endpoint.h"
#include "control/ipc/tcp.h"
#include "control/live/trace_tail.h"

/* The protocol's commands. All its numbers are big-endian. */
enum {
	CONNECT = 1,
	LIST_SESSIONS,
	ATTACH,
	NEXT_INDEX,
	GET_PACKET,
	GET_METADATA,
	NEW_STREAMS,
	CREATE,
	DETACH,
	COMMANDS
};
enum { HEADER_SIZE = 16, CHUNK_MAX = 1 << 20, TAILS_MAX = 64 };
enum { OK = 1, HAS_METADATA = 1, HAS_STREAMS = 2, SEEK_TO_END = 2 };

struct live_session {
	uint64_t id;
	char *name;
	char *path;
	uint32_t period;
	int endpoint_fd;
};

/* An address at which sessions are served. */
struct live_port {
	struct listener listener;
	struct live_server *live_server;
	struct sockaddr_storage address;
	struct live_session *sessions;
	size_t session_count;
	size_t viewer_count;
};

/* One reader's connection, with a tail for each session that it has attached to. */
struct viewer {
	struct live_port *port;
	struct text *out;
	struct trace_tail *tails;
	size_t tail_count;
};

static void put32(struct text *out, uint32_t value)
{
	text_add(out, &(uint32_t){ htobe32(value) }, sizeof(value));
}

static void put64(struct text *out, uint64_t value)
{
	text_add(out, &(uint64_t){ htobe64(value) }, sizeof(value));
}

static void put_name(struct text *out, const char *name, size_t size)
{
	memcpy(memset(text_reserve(out, size), 0, size), name, strnlen(name, size - 1));
	out->length += size;
}

static struct trace_tail *find_tail(const struct viewer *viewer, uint64_t id)
{
	for (size_t i = 0; i < viewer->tail_count; i++)
		if (viewer->tails[i].id == id)
			return &viewer->tails[i];
	return NULL;
}

static struct tailed_stream *find_stream(const struct viewer *viewer, uint64_t id,
					 struct trace_tail **ret_tail)
{
	for (*ret_tail = viewer->tails; *ret_tail < viewer->tails + viewer->tail_count;
	     ++*ret_tail) {
		struct tailed_stream *stream = map_get(&(*ret_tail)->by_id, id);
		if (stream)
			return stream;
	}
	return NULL;
}

static void answer_connect(struct viewer *viewer, struct cursor *request UNUSED)
{
	enum { MAJOR = 2, MINOR = 4, OF_COMMANDS = 1 };
	put64(viewer->out, ++viewer->port->live_server->last_id);
	put32(viewer->out, MAJOR);
	put32(viewer->out, MINOR);
	put32(viewer->out, OF_COMMANDS);
}

static void list_sessions(struct viewer *viewer, struct cursor *request UNUSED)
{
	enum { HOST_SIZE = 64, SESSION_SIZE = 255 };
	const struct live_port *port = viewer->port;
	char host[HOST_SIZE + 1] = "";
	gethostname(host, HOST_SIZE);
	put32(viewer->out, port->session_count);
	for (const struct live_session *session = port->sessions;
	     session < port->sessions + port->session_count; session++) {
		struct trace_tail tail = { 0, xstrdup(session->path), -1,
					   .last_id = &(uint64_t){ 0 } };
		trace_tail_begin(&tail);
		put64(viewer->out, session->id);
		put32(viewer->out, session->period);
		put32(viewer->out, 0);
		put32(viewer->out, tail.stream_count);
		put_name(viewer->out, host, HOST_SIZE);
		put_name(viewer->out, session->name, SESSION_SIZE);
		trace_tail_destroy(&tail);
	}
}

static void create(struct viewer *viewer, struct cursor *request UNUSED)
{
	put32(viewer->out, OK);
}

/* Appends a status, and the streams of `tail` that the reader does not know. `tail` may be NULL. */
static void announce(struct text *out, uint32_t status, struct trace_tail *tail)
{
	put32(out, status);
	put32(out, tail ? tail->stream_count - tail->announced_count : 0);
	while (tail && trace_tail_has_new_streams(tail)) {
		const struct tailed_stream *stream = tail->streams[tail->announced_count++];
		put64(out, stream->id);
		put64(out, stream->trace->id);
		put32(out, stream->fd < 0);
		put_name(out, stream->trace->path, PATH_MAX);
		put_name(out, stream->name, NAME_MAX);
	}
}

static void attach(struct viewer *viewer, struct cursor *request)
{
	enum { ALREADY = 2, UNKNOWN = 3 };
	const struct live_port *port = viewer->port;
	uint64_t id = be64toh(cursor_u64(request));
	cursor_u64(request);
	const struct live_session *session = port->sessions;
	while (session < port->sessions + port->session_count && session->id != id)
		session++;
	if (session == port->sessions + port->session_count || find_tail(viewer, id) ||
	    viewer->tail_count == TAILS_MAX) {
		announce(viewer->out, find_tail(viewer, id) ? ALREADY : UNKNOWN, NULL);
		return;
	}
	struct trace_tail *tail = array_push(viewer->tails, viewer->tail_count);
	*tail = (struct trace_tail){ id, xstrdup(session->path),
				     fcntl(session->endpoint_fd, F_DUPFD_CLOEXEC, 0),
				     .last_id = &port->live_server->last_id };
	trace_tail_begin(tail);
	if (be32toh(cursor_u32(request)) == SEEK_TO_END)
		trace_tail_skip_to_end(tail);
	announce(viewer->out, OK, tail);
}

static void new_streams(struct viewer *viewer, struct cursor *request)
{
	enum { NONE = 2, CLOSED = 4 };
	struct trace_tail *tail = find_tail(viewer, be64toh(cursor_u64(request)));
	if (!tail) {
		announce(viewer->out, CLOSED, NULL);
		return;
	}
	trace_tail_update(tail);
	uint32_t otherwise = tail->has_session_ended ? CLOSED : NONE;
	announce(viewer->out, trace_tail_has_new_streams(tail) ? OK : otherwise, tail);
}

static bool lacks_metadata(const struct tailed_stream *stream)
{
	return metadata_tail_refresh(&stream->trace->metadata, stream->trace->fd);
}

static void next_index(struct viewer *viewer, struct cursor *request)
{
	static const uint32_t statuses[] = {
		[TAIL_PACKET] = OK, [TAIL_WAIT] = 2, [TAIL_END] = 3, [TAIL_IDLE] = 5
	};
	struct trace_tail *tail;
	struct tailed_stream *stream = find_stream(viewer, be64toh(cursor_u64(request)), &tail);
	struct ctf_packet packet = { 0 };
	off_t offset = 0;
	enum tail_result outcome = stream && stream->fd >= 0 ?
					   trace_tail_next(tail, stream, &packet, &offset) :
					   TAIL_END;
	uint32_t flags = stream && trace_tail_has_new_streams(tail) ? HAS_STREAMS : 0;
	if (outcome != TAIL_PACKET)
		packet = (struct ctf_packet){ .stream_id = outcome == TAIL_END ? 0 : stream->class,
					      .timestamp_end = outcome == TAIL_IDLE ? stream->time :
										      0 };
	if (outcome != TAIL_END && lacks_metadata(stream))
		flags |= HAS_METADATA;
	const uint64_t words[] = { offset,
				   packet.packet_size,
				   packet.content_size,
				   packet.timestamp_begin,
				   packet.timestamp_end,
				   packet.events_discarded,
				   packet.stream_id };
	for (size_t i = 0; i < COUNT_OF(words); i++)
		put64(viewer->out, words[i]);
	put32(viewer->out, statuses[outcome]);
	put32(viewer->out, flags);
}

static void get_packet(struct viewer *viewer, struct cursor *request)
{
	enum { FAILED = 3 };
	struct trace_tail *tail;
	const struct tailed_stream *stream =
		find_stream(viewer, be64toh(cursor_u64(request)), &tail);
	uint64_t offset = be64toh(cursor_u64(request));
	uint32_t size = be32toh(cursor_u32(request));
	scoped_free char *bytes = xrealloc(NULL, (size = MIN(size, CHUNK_MAX)) + 1);
	ssize_t got = stream ? tailed_stream_read(stream, bytes, size, (off_t)offset) : -1;
	put32(viewer->out, got > 0 ? OK : FAILED);
	put32(viewer->out, MAX(got, 0));
	put32(viewer->out, 0);
	text_add(viewer->out, bytes, MAX(got, 0));
}

static void get_metadata(struct viewer *viewer, struct cursor *request)
{
	enum { NOTHING_NEW = 2, GONE = 3 };
	struct trace_tail *tail;
	const struct tailed_stream *stream =
		find_stream(viewer, be64toh(cursor_u64(request)), &tail);
	scoped_text struct text packet = { 0 };
	if (stream && lacks_metadata(stream))
		metadata_tail_put_packet(&stream->trace->metadata, &packet);
	put64(viewer->out, packet.length);
	put32(viewer->out, packet.length ? OK : stream ? NOTHING_NEW : GONE);
	text_add(viewer->out, packet.data, packet.length);
}

static void detach(struct viewer *viewer, struct cursor *request)
{
	enum { UNKNOWN = 2 };
	struct trace_tail *tail = find_tail(viewer, be64toh(cursor_u64(request)));
	put32(viewer->out, tail ? OK : UNKNOWN);
	if (!tail)
		return;
	trace_tail_destroy(tail);
	*tail = viewer->tails[--viewer->tail_count];
}

static size_t handle_message(struct listener *listener, struct connection *connection)
{
	/* Each command has a fixed size, so the size in the request's header is not needed. */
	static const struct {
		size_t size;
		void (*answer)(struct viewer *viewer, struct cursor *request);
	} commands[COMMANDS] = {
		[CONNECT] = { 20, answer_connect }, [LIST_SESSIONS] = { 0, list_sessions },
		[ATTACH] = { 20, attach },	    [NEXT_INDEX] = { 8, next_index },
		[GET_PACKET] = { 20, get_packet },  [GET_METADATA] = { 8, get_metadata },
		[NEW_STREAMS] = { 8, new_streams }, [CREATE] = { 0, create },
		[DETACH] = { 8, detach },
	};
	struct cursor request = cursor_over(connection->in.data, connection->in.length);
	cursor_u64(&request);
	uint32_t command = be32toh(cursor_u32(&request));
	cursor_u32(&request);
	if (request.failed)
		return 0;
	if (command >= COMMANDS || !commands[command].answer ||
	    (!connection->state && command != CONNECT)) {
		connection->is_ending = true;
		return connection->in.length;
	}
	if (connection->in.length < HEADER_SIZE + commands[command].size)
		return 0;
	if (!connection->state) {
		struct live_port *port = (struct live_port *)listener;
		connection->state = memcpy(xcalloc(1, sizeof(struct viewer)),
					   &(struct viewer){ port, .out = &connection->out },
					   sizeof(struct viewer));
		connection->may_idle = connection->may_lag = true;
		port->viewer_count++;
	}
	commands[command].answer(connection->state, &request);
	return HEADER_SIZE + commands[command].size;
}

static bool accepts_peer(struct listener *listener, int fd)
{
	uid_t peer;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return tcp_find_peer(fd, &peer) ?
		       peer == geteuid() || peer == 0 :
		       !tcp_is_loopback(&((struct live_port *)listener)->address);
}

static void on_close(struct listener *listener UNUSED, struct connection *connection)
{
	struct viewer *viewer = connection->state;
	if (!viewer)
		return;
	for (size_t i = 0; i < viewer->tail_count; i++)
		trace_tail_destroy(&viewer->tails[i]);
	viewer->port->viewer_count--;
	free(viewer->tails);
	free(viewer);
}

static struct error *open_port(struct live_server *live_server, const char *address,
			       struct live_port **ret)
{
	struct sockaddr_storage resolved;
	struct error *err = tcp_resolve(address, &resolved);
	for (size_t i = 0; !err && i < live_server->port_count; i++)
		if (memcmp(&(*ret = live_server->ports[i])->address, &resolved, sizeof(resolved)) ==
		    0)
			return NULL;
	int fd = err ? -1 : tcp_listen(&resolved);
	if (fd < 0)
		return err ? err :
			     error_advise(error_os(-fd, "cannot listen for live readers at %s",
						   address),
					  "give another port with --live-address "
					  "or " LIVE_ADDRESS_VARIABLE);
	*ret = *array_push(live_server->ports, live_server->port_count) = xcalloc(1, sizeof(**ret));
	**ret = (struct live_port){ { fd, accepts_peer, handle_message, on_close },
				    live_server,
				    .address = resolved };
	server_add_listener(live_server->server, &(*ret)->listener);
	return NULL;
}

/*
 * Removes the sessions that have ended, and any session called `name`. With `all`, it removes every
 * session.
 */
static void remove_sessions(struct live_port *port, const char *name, bool all)
{
	for (size_t i = port->session_count; i-- > 0;) {
		struct live_session *session = &port->sessions[i];
		if (!all && !string_equal(name, session->name) &&
		    endpoint_state(session->endpoint_fd) == ENDPOINT_ALIVE)
			continue;
		close_indirect(&session->endpoint_fd);
		free(session->name);
		free(session->path);
		*session = port->sessions[--port->session_count];
	}
}

struct error *live_server_add_session(struct live_server *live_server, const char *session,
				      const char *path, uint32_t period, const char *address)
{
	struct live_port *port;
	struct error *err = open_port(live_server, address, &port);
	if (err)
		return err;
	for (size_t i = 0; i < live_server->port_count; i++)
		remove_sessions(live_server->ports[i], session, false);
	*array_push(port->sessions, port->session_count) =
		(struct live_session){ ++live_server->last_id, xstrdup(session), xstrdup(path),
				       period, endpoint_open(session) };
	return NULL;
}

struct error *live_server_check_address(struct live_server *live_server, const char *address)
{
	return open_port(live_server, address, &(struct live_port *){ NULL });
}

static void prune(struct live_server *live_server, bool all)
{
	for (size_t i = live_server->port_count; i-- > 0;) {
		struct live_port *port = live_server->ports[i];
		remove_sessions(port, NULL, all);
		if (port->session_count || (port->viewer_count && !all))
			continue;
		server_remove_listener(live_server->server, &port->listener);
		close(port->listener.fd);
		free(port->sessions);
		free(port);
		live_server->ports[i] = live_server->ports[--live_server->port_count];
	}
}

bool live_server_prune(struct live_server *live_server)
{
	prune(live_server, false);
	return live_server->port_count;
}

void live_server_destroy(struct live_server *live_server)
{
	prune(live_server, true);
	free(live_server->ports);
}
