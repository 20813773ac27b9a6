#include "control/api/call.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "control/api/protocol.h"

#define DISCONNECTED_MESSAGE "its process ended before it answered"

enum { READ_SIZE = 65536 };

static struct error *explain_no_connection(const char *session, int code)
{
	bool is_absent = code == ENOENT || code == ECONNREFUSED || code == ENAMETOOLONG;
	if (!session) {
		struct error *err = error_os(code, "cannot reach " NOTIFYD_DESCRIPTION);
		return is_absent ? error_with_code(err, CONTROL_NO_NOTIFYD) : err;
	}
	if (code == ECONNREFUSED && endpoint_state_of(session) == ENDPOINT_DEAD)
		return control_error(
			CONTROL_SESSION_DEAD,
			"session '%s' is dead: its recorder was killed; 'weft recover' saves what "
			"was in its buffers, and 'weft destroy' removes it",
			session);
	if (is_absent)
		return control_error(
			CONTROL_NO_SESSION,
			"there is no session '%s'; 'weft list' shows those that there are",
			session);
	return error_os(code, "cannot reach session '%s'", session);
}

static struct error *explain_other_version(const char *session)
{
	scoped_free char *peer = session ? xasprintf("session '%s'", session) :
					   xstrdup(NOTIFYD_DESCRIPTION);
	struct error *err = control_error(
		CONTROL_OTHER_VERSION,
		"%s was started by another version of weft, so this version cannot control it",
		peer);
	int pid = endpoint_read_pid(session);
	if (pid <= 0)
		return error_advise(err, "use the version that started it");
	if (session)
		return error_advise(err,
				    "use that version, or end the session with 'kill %d', which "
				    "completes its trace",
				    pid);
	return error_advise(err,
			    "end it with 'kill %d', and then 'weft list' starts it again with the "
			    "same triggers",
			    pid);
}

/* Adds the name of the process that was called to an error about the connection. */
static struct error *name_peer(const struct control_call *call, struct error *err)
{
	return call->session ? error_context(err, "session '%s'", call->session) :
			       error_context(err, NOTIFYD_DESCRIPTION);
}

/* A failure is ignored here, because it also shows when the reply is read. */
static void send_some(struct control_call *call)
{
	ssize_t sent = call->out.length ?
			       send(call->fd, call->out.data, call->out.length, MSG_NOSIGNAL) :
			       0;
	if (sent > 0)
		memmove(call->out.data, call->out.data + sent, call->out.length -= sent);
}

struct error *control_call_begin(struct control_call *call, const char *session,
				 const struct control_request *request)
{
	int fd = endpoint_connect(session);
	*call = (struct control_call){ fd < 0 ? -1 : fd, string_copy(session),
				       .kind = request->kind };
	if (fd < 0)
		return explain_no_connection(session, -fd);
	size_t start = message_begin(&call->out);
	control_request_codec(CODEC_ENCODER(&call->out), (struct control_request *)request);
	message_end(&call->out, start);
	if (call->out.length - sizeof(struct message_header) > REQUEST_SIZE_MAX)
		return control_error(CONTROL_INVALID, "the command is too long");
	send_some(call);
	return NULL;
}

/* Decodes the reply that `call->in` begins with, and removes it from there. */
static struct error *take_reply(struct control_call *call, size_t size, struct control_reply *reply)
{
	struct text *in = &call->in;
	struct codec *decoder =
		CODEC_DECODER(cursor_over(in->data + sizeof(struct message_header), size));
	struct error *err = NULL;
	control_reply_codec(decoder, reply, &err);
	size += sizeof(struct message_header);
	memmove(in->data, in->data + size, in->length -= size);
	if (codec_succeeded(decoder))
		return err;
	error_destroy(err);
	control_reply_destroy(reply);
	return name_peer(call, control_error(CONTROL_BAD_MESSAGE, "its reply is malformed"));
}

bool control_call_poll(struct control_call *call, struct control_reply *reply,
		       struct error **ret_err)
{
	control_reply_init(reply, call->kind);
	size_t size;
	enum message_state state;
	while ((state = message_peek(&call->in, &size)) == MESSAGE_PARTIAL) {
		send_some(call);
		ssize_t got = recv(call->fd, text_reserve(&call->in, READ_SIZE), READ_SIZE, 0);
		if (got < 0 && errno == EAGAIN)
			return false;
		if (got <= 0)
			break;
		call->in.length += got;
	}
	if (state == MESSAGE_WHOLE)
		*ret_err = take_reply(call, size, reply);
	else if (state == MESSAGE_FOREIGN)
		*ret_err = explain_other_version(call->session);
	else
		*ret_err =
			name_peer(call, control_error(CONTROL_DISCONNECTED, DISCONNECTED_MESSAGE));
	return true;
}

struct error *control_call_wait(struct control_call *call, int timeout, struct control_reply *reply)
{
	struct error *err;
	while (!control_call_poll(call, reply, &err)) {
		struct pollfd socket = { call->fd, POLLIN | (call->out.length ? POLLOUT : 0), 0 };
		if (poll(&socket, 1, timeout) == 0)
			return name_peer(
				call,
				control_error(
					CONTROL_TIMED_OUT,
					"its process has not answered for %d s; it may be stopped",
					timeout / 1000));
	}
	return err;
}

void control_call_destroy(struct control_call *call)
{
	close_indirect(&call->fd);
	free(call->session);
	text_destroy(&call->out);
	text_destroy(&call->in);
	*call = (struct control_call){ .fd = -1 };
}

struct error *control_ask(const char *session, const struct control_request *request,
			  struct control_reply *reply)
{
	scoped(control_call_destroy) struct control_call call;
	control_reply_init(reply, request->kind);
	struct error *err = control_call_begin(&call, session, request);
	return err ? err :
		     control_call_wait(&call, request->is_unattended ? CALL_BRIEF : CALL_LONG,
				       reply);
}
