#include "control/api/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/units.h"
#include "control/api/protocol.h"
#include "runtime/shm/rundir_files.h"

enum { WARNINGS_SIZE_MAX = 16384 };

/* A process is only ever one daemon, and a warning_handler takes no argument to say which. */
static struct pending_warnings {
	struct strings messages;
	size_t size; /* the bytes in all the messages together */
	size_t dropped;
} pending;

void daemon_warn(struct error *warning)
{
	if (pending.size < WARNINGS_SIZE_MAX) {
		pending.size += strlen(warning->message);
		strings_add(&pending.messages, warning->message);
	} else {
		pending.dropped++;
	}
	error_destroy(warning);
}

/* Puts the pending warnings in the reply, ahead of the request's own. */
static void deliver_warnings(struct control_reply *reply)
{
	if (pending.dropped)
		*array_push(pending.messages.items, pending.messages.count) =
			xasprintf("%zu more warning%s had to be left out", pending.dropped,
				  plural(pending.dropped));
	for (size_t i = 0; i < reply->warnings.count; i++)
		strings_add(&pending.messages, reply->warnings.items[i]);
	strings_destroy(&reply->warnings);
	reply->warnings = pending.messages;
	pending = (struct pending_warnings){ 0 };
}

static struct error *answer(struct daemon *daemon, struct cursor body, struct control_reply *reply)
{
	struct control_request request;
	memset(&request, 0, sizeof(request));
	struct codec *decoder = CODEC_DECODER(body);
	control_request_codec(decoder, &request);
	control_reply_init(reply, request.kind);
	struct error *err;
	if (!codec_succeeded(decoder)) {
		err = control_error(CONTROL_BAD_MESSAGE, "the request is malformed");
	} else if (daemon->is_ending) {
		err = control_error(CONTROL_ENDING, "the session has just been destroyed");
	} else {
		err = daemon->answer(daemon, &request, reply);
		if (!request.is_unattended)
			deliver_warnings(reply);
	}
	control_request_codec(CODEC_FREER, &request);
	return err && err->usage && !err->code ? error_with_code(err, CONTROL_INVALID) : err;
}

static size_t handle_message(struct listener *listener, struct connection *connection)
{
	struct daemon *daemon = (struct daemon *)listener;
	size_t size;
	enum message_state state = message_peek(&connection->in, &size);
	// Only a subscriber's connection may idle, and it has had its one request.
	bool is_acceptable = size <= REQUEST_SIZE_MAX && !connection->may_idle;
	if (state == MESSAGE_PARTIAL && is_acceptable)
		return 0;
	connection->is_ending = true;
	if (state == MESSAGE_FOREIGN) {
		message_refuse(&connection->out,
			       "this session or notification daemon was started by another version "
			       "of weft (" WEFT_VERSION "); use that version to control it");
		return connection->in.length;
	}
	scoped(control_reply_destroy) struct control_reply reply;
	daemon->connection = connection;
	const char *body = connection->in.data + sizeof(struct message_header);
	struct error *err = answer(
		daemon, is_acceptable ? cursor_over(body, size) : cursor_over("", 0), &reply);
	size_t start = message_begin(&connection->out);
	control_reply_codec(CODEC_ENCODER(&connection->out), &reply, &err);
	message_end(&connection->out, start);
	error_destroy(err);
	return connection->in.length;
}

static bool accepts_owner(struct listener *listener UNUSED, int fd)
{
	struct ucred peer;
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

struct error *daemon_listen(struct daemon *daemon)
{
	daemon->listener = (struct listener){ daemon->endpoint.socket_fd, accepts_owner,
					      handle_message, NULL };
	struct error *err = server_init(&daemon->server);
	if (!err)
		server_add_listener(&daemon->server, &daemon->listener);
	return err;
}

/*
 * Closes every descriptor but the endpoint's, because whoever ran the command may be waiting for
 * one of them, such as a pipe, to be closed. It also leaves the working directory, after making the
 * run directory's path absolute.
 */
static void detach(struct endpoint_claim *endpoint)
{
	scoped_free char *rundir = realpath(rundir_path(getenv(RUNDIR_VARIABLE)), NULL);
	if (rundir)
		setenv(RUNDIR_VARIABLE, rundir, true);
	(void)!chdir("/");
	int *kept[] = { &endpoint->fd, &endpoint->lock_fd, &endpoint->socket_fd };
	for (size_t i = 0; i < COUNT_OF(kept); i++)
		*kept[i] = fcntl(*kept[i], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc/self/fd");
	for (const char *name; (name = dir_next(listing));) {
		int fd = (int)strtol(name, NULL, 10);
		if (fd != dirfd(listing) && fd != endpoint->fd && fd != endpoint->lock_fd &&
		    fd != endpoint->socket_fd)
			close(fd);
	}
	dir_close(&listing);
	listing = NULL;
	for (int fd = 0; fd < STDERR_FILENO;)
		if ((fd = open("/dev/null", O_RDWR)) < 0)
			break;
}

static _Noreturn void become_daemon(struct endpoint_claim *endpoint,
				    void (*run)(struct daemon *daemon, void *argument),
				    void *argument)
{
	detach(endpoint);
	endpoint_write_pid(endpoint);
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	struct daemon daemon = { .endpoint = *endpoint,
				 .signal_fd = signalfd(-1, &signals, SFD_CLOEXEC) };
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	if (daemon_listen(&daemon)) {
		endpoint_remove(&daemon.endpoint);
		_exit(EXIT_FAILURE);
	}

	run(&daemon, argument);
	exit(EXIT_SUCCESS);
}

struct error *daemon_start(const char *session, void (*run)(struct daemon *daemon, void *argument),
			   void *argument)
{
	struct endpoint_claim endpoint;
	struct error *err = endpoint_claim(session, &endpoint);
	if (err)
		return err->code == EEXIST ? error_with_code(err, CONTROL_SESSION_EXISTS) : err;
	pid_t child = fork();
	if (child == 0) {
		setsid();
		// With a second fork, the daemon is not our child, and can get no terminal.
		if ((child = fork()) == 0)
			become_daemon(&endpoint, run, argument);
		_exit(child < 0);
	}
	int status = child < 0;
	err = status ? error_os(errno, "cannot start a process") : NULL;
	if (!err && waitpid(child, &status, 0) == child && status)
		err = error_new("cannot start a process");
	(err ? endpoint_remove : endpoint_close)(&endpoint);
	return err;
}

bool daemon_step(struct daemon *daemon, uint64_t until)
{
	static uint64_t next_service;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	until = MIN(until, next_service);
	struct timespec timeout = timespec_of(until > now ? until - now : 0);
	struct pollfd fds[] = { { daemon->signal_fd, POLLIN, 0 },
				{ daemon->server.poll_fd, POLLIN, 0 } };
	ppoll(fds, COUNT_OF(fds), &timeout, NULL);
	// No command could ever end a daemon whose endpoint is gone.
	daemon->is_ending |= fds[0].revents || endpoint_was_removed(&daemon->endpoint);
	next_service = server_work(&daemon->server);
	next_service = MIN(next_service, clock_ns(CLOCK_MONOTONIC) + NS_PER_S);
	return !daemon->is_ending;
}

void daemon_end(struct daemon *daemon)
{
	daemon->is_ending = true;
	daemon->listener.fd = -1;
	endpoint_remove(&daemon->endpoint);
}

void daemon_destroy(struct daemon *daemon)
{
	daemon_end(daemon);
	server_destroy(&daemon->server);
	close_indirect(&daemon->signal_fd);
	strings_destroy(&pending.messages);
}
