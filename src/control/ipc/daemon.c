#include "control/ipc/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/options.h"
#include "base/units.h"
#include "runtime/shm/rundir_files.h"

enum { WARNINGS_SIZE_MAX = 16384 };

static struct reply warnings;
static size_t warnings_dropped;

void daemon_warn(struct error *warning)
{
	if (warnings.messages.length < WARNINGS_SIZE_MAX) {
		reply_warn(&warnings, warning);
		return;
	}
	warnings_dropped++;
	error_destroy(warning);
}

static void answer(struct request_listener *listener, struct request *request, struct reply *reply)
{
	struct daemon *daemon = (struct daemon *)listener;
	if (daemon->is_ending) {
		reply_fail(reply, error_new("the session has just been destroyed"), EXIT_FAILURE);
		return;
	}
	daemon->answer(daemon, request, reply);
	// Those that begin with a dash are from another process, which would show them to nobody.
	if (**request->words == '-')
		return;
	if (warnings_dropped)
		reply_warn(&warnings, error_new("%zu more like those", warnings_dropped));
	warnings_dropped = 0;
	text_add(&warnings.messages, reply->messages.data, reply->messages.length);
	text_destroy(&reply->messages);
	reply->messages = warnings.messages;
	warnings.messages = (struct text){ 0 };
}

/* It must keep nothing that its starter's caller may be waiting for, such as a pipe. */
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
	options_forbid_help();
	endpoint_write_pid(endpoint);
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	struct daemon daemon = { .listener.answer = answer,
				 .endpoint = *endpoint,
				 .signal_fd = signalfd(-1, &signals, SFD_CLOEXEC) };
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	if (server_init(&daemon.server)) {
		endpoint_remove(&daemon.endpoint);
		_exit(EXIT_FAILURE);
	}
	request_listener_init(&daemon.listener, endpoint->socket_fd);
	server_add_listener(&daemon.server, &daemon.listener.listener);
	run(&daemon, argument);
	exit(EXIT_SUCCESS);
}

struct error *daemon_start(const char *session, void (*run)(struct daemon *daemon, void *argument),
			   void *argument)
{
	struct endpoint_claim endpoint;
	struct error *err = endpoint_claim(session, &endpoint);
	if (err)
		return err;
	pid_t child = fork();
	if (child == 0) {
		setsid();
		// Twice, so that it is nobody's child, and can get no terminal.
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
	// Without its place, no command could ever end it.
	daemon->is_ending |= fds[0].revents || endpoint_was_removed(&daemon->endpoint);
	next_service = server_work(&daemon->server);
	next_service = MIN(next_service, clock_ns(CLOCK_MONOTONIC) + NS_PER_S);
	return !daemon->is_ending;
}

void daemon_end(struct daemon *daemon)
{
	daemon->is_ending = true;
	daemon->listener.listener.fd = -1;
	endpoint_remove(&daemon->endpoint);
}

void daemon_leave(struct daemon *daemon)
{
	daemon_end(daemon);
	server_destroy(&daemon->server);
	close_indirect(&daemon->signal_fd);
	reply_destroy(&warnings);
}
