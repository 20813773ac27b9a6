#include "control/ipc/protocol.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/units.h"
#include "control/ipc/endpoint.h"

#define MAGIC UINT32_C(0x31746677)

enum { REQUEST_MAX = 1 << 20, READ_SIZE = 65536 };

struct header {
	uint32_t magic;
	uint32_t size;	 /* of what follows */
	uint32_t status; /* these two are a reply's */
	uint32_t out_size;
};

void reply_destroy(struct reply *reply)
{
	text_destroy(&reply->out);
	text_destroy(&reply->messages);
	*reply = (struct reply){ 0 };
}

void reply_warn(struct reply *reply, struct error *warning)
{
	text_printf(&reply->messages, "warning: %s%c", warning->message, '\0');
	error_destroy(warning);
}

void reply_fail(struct reply *reply, struct error *err, int status)
{
	text_add(&reply->messages, err->message, strlen(err->message) + 1);
	error_destroy(err);
	reply->status = status;
	reply->out.length = 0;
}

static bool admit_owner(struct listener *listener UNUSED, int fd)
{
	struct ucred peer;
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

static void answer(struct request_listener *listener, struct connection *connection, size_t size,
		   struct reply *reply)
{
	char *body = connection->in.data + sizeof(struct header);
	scoped_free char **words = NULL;
	size_t count = 0;
	for (char *at = body; size && !body[size - 1] && at < body + size; at += strlen(at) + 1)
		*array_push(words, count) = at;
	*array_push(words, count) = NULL;
	if (count < 3 || **words != '/')
		reply_fail(reply, error_new("that is no command of weft's"), EXIT_FAILURE);
	else
		listener->answer(listener, &(struct request){ words[0], words + 1, connection },
				 reply);
}

static size_t take_request(struct listener *listener, struct connection *connection)
{
	struct header header;
	if (connection->in.length < sizeof(header))
		return 0;
	memcpy(&header, connection->in.data, sizeof(header));
	bool is_sound = header.magic == MAGIC && header.size <= REQUEST_MAX &&
			!connection->may_idle;
	if (is_sound && connection->in.length < sizeof(header) + header.size)
		return 0;
	scoped(reply_destroy) struct reply reply = { 0 };
	connection->is_ending = true;
	answer((struct request_listener *)listener, connection, is_sound ? header.size : 0, &reply);
	header = (struct header){ MAGIC, reply.out.length + reply.messages.length, reply.status,
				  reply.out.length };
	text_add(&connection->out, &header, sizeof(header));
	text_add(&connection->out, reply.out.data, reply.out.length);
	text_add(&connection->out, reply.messages.data, reply.messages.length);
	return connection->in.length;
}

void request_listener_init(struct request_listener *listener, int fd)
{
	listener->listener.fd = fd;
	listener->listener.accepts = admit_owner;
	listener->listener.handle_message = take_request;
}

static struct error *explain(const char *session, int code)
{
	bool is_dead = code == ECONNREFUSED && endpoint_state_of(session) == ENDPOINT_DEAD;
	bool is_absent = !is_dead &&
			 (code == ENOENT || code == ECONNREFUSED || code == ENAMETOOLONG);
	struct error *err =
		!session ? error_os(code, "cannot reach the process that holds the triggers") :
		is_dead ? error_new("session '%s' is dead: its recorder was killed; 'weft recover' "
				    "saves what was in its buffers, and 'weft destroy' removes it",
				    session) :
		is_absent ? error_new("there is no session '%s'; 'weft list' shows those that "
				      "there are",
				      session) :
			    error_os(code, "cannot reach session '%s'", session);
	err->code = is_absent ? ENOENT : code;
	return err;
}

static bool send_some(struct call *call)
{
	ssize_t sent = call->out.length ?
			       send(call->fd, call->out.data, call->out.length, MSG_NOSIGNAL) :
			       0;
	if (sent > 0)
		memmove(call->out.data, call->out.data + sent, call->out.length -= sent);
	return sent >= 0 || errno == EAGAIN;
}

struct error *call_begin(struct call *call, const char *session, const char *directory,
			 char *const *words)
{
	*call = (struct call){ .fd = endpoint_connect(session) };
	if (call->fd < 0)
		return explain(session, -call->fd);
	text_add(&call->out, &(struct header){ .magic = MAGIC }, sizeof(struct header));
	text_add(&call->out, directory, strlen(directory) + 1);
	for (; *words; words++)
		text_add(&call->out, *words, strlen(*words) + 1);
	uint32_t size = call->out.length - sizeof(struct header);
	memcpy(call->out.data + offsetof(struct header, size), &size, sizeof(size));
	if (size > REQUEST_MAX)
		return error_usage("the command is too long");
	send_some(call);
	return NULL;
}

bool call_work(struct call *call, struct reply *ret, struct error **ret_err)
{
	struct header header = { 0 };
	for (ssize_t got = 1; got > 0; call->in.length += got) {
		if (call->in.length >= sizeof(header))
			memcpy(&header, call->in.data, sizeof(header));
		if (header.magic && call->in.length - sizeof(header) >= header.size)
			break;
		send_some(call);
		got = recv(call->fd, text_room(&call->in, READ_SIZE), READ_SIZE, 0);
		if (got < 0 && errno == EAGAIN)
			return false;
		got = got < 0 ? 0 : got;
	}
	if (header.magic != MAGIC || call->in.length - sizeof(header) < header.size ||
	    header.out_size > header.size ||
	    (header.out_size < header.size && call->in.data[sizeof(header) + header.size - 1])) {
		*ret_err = error_new("its process ended before it answered");
		(*ret_err)->code = ECONNRESET;
		return true;
	}
	*ret = (struct reply){ .status = (int)header.status };
	text_add(&ret->out, call->in.data + sizeof(header), header.out_size);
	text_add(&ret->messages, call->in.data + sizeof(header) + header.out_size,
		 header.size - header.out_size);
	size_t used = sizeof(header) + header.size;
	memmove(call->in.data, call->in.data + used, call->in.length -= used);
	return true;
}

struct error *call_finish(struct call *call, int timeout, struct reply *ret)
{
	struct error *err = NULL;
	while (!call_work(call, ret, &err)) {
		if (poll(&(struct pollfd){ call->fd, POLLIN | (call->out.length ? POLLOUT : 0), 0 },
			 1, timeout) == 0) {
			err = error_new("its process has not answered for %d s; it may be stopped",
					timeout / 1000);
			err->code = ETIMEDOUT;
			break;
		}
	}
	return err;
}

void call_destroy(struct call *call)
{
	close_indirect(&call->fd);
	text_destroy(&call->out);
	text_destroy(&call->in);
	*call = (struct call){ .fd = -1 };
}

struct error *call_and_wait(const char *session, const char *directory, char *const *words,
			    int timeout, struct reply *ret)
{
	scoped(call_destroy) struct call call;
	*ret = (struct reply){ 0 };
	struct error *err = call_begin(&call, session, directory, words);
	if (err || !(err = call_finish(&call, timeout, ret)))
		return err;
	return session ? error_context(err, "session '%s'", session) :
			 error_context(err, "the triggers");
}
