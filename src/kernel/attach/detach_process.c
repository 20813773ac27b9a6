#include "kernel/attach/detach_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "base/strings.h"

/*
 * The process has a socket to the recorder as its standard input, and PAUSE_FILE as its standard
 * output. Its arguments are the descriptors of the links, and then those of as many events.
 */
enum { RECORDER_FD = STDIN_FILENO, PAUSE_FD = STDOUT_FILENO };

/*
 * A read lock on the first byte of this file of tracefs asks for a pause. Each process also holds a
 * lock on one of the next bytes, so that they can be counted. All mounts of tracefs share the file.
 */
#define PAUSE_FILE "available_events"

/* A tracepoint takes at most 64 programs, and each process can keep one on it. */
enum { PROCESSES_MAX = 8 };

enum { LINKS_WAIT_MS = 1000, BATCH_MIN = 8, BATCH_MAX = 256, QUICK_BATCH_MS = 250 };
/* A recorder that is stopped while it attaches must not keep the process alive for ever. */
enum { PAUSE_STEP_MS = 50, ALL_PAUSES_MS = 240000 };

static int open_pause_file(int tracefs_fd)
{
	return openat(tracefs_fd, PAUSE_FILE, O_RDONLY | O_CLOEXEC);
}

static void lock_byte(int fd, off_t byte)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_start = byte, .l_len = 1 });
}

static bool is_byte_locked(int fd, off_t byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int detach_processes_pause(int tracefs_fd)
{
	int fd = open_pause_file(tracefs_fd);
	if (fd >= 0)
		lock_byte(fd, 0);
	return fd;
}

/* Returns the byte for one more process to lock, or 0 if there are enough processes already. */
static off_t find_free_byte(int pause_fd)
{
	for (off_t byte = 1; byte <= PROCESSES_MAX; byte++)
		if (!is_byte_locked(pause_fd, byte))
			return byte;
	return 0;
}

bool detach_process_has_room(int tracefs_fd)
{
	scoped_fd int pause_fd = open_pause_file(tracefs_fd);
	return find_free_byte(pause_fd);
}

static void close_one(void *fds, size_t index)
{
	close((int)((const uint32_t *)fds)[index]);
}

/*
 * Closing a link waits for a grace period too, but some kernels let those waits overlap. This
 * closes ever larger batches for as long as they are quick, and returns how many links it closed.
 */
static size_t close_in_batches(uint32_t *links, size_t count)
{
	size_t closed = 0;
	for (size_t batch = BATCH_MIN; closed < count; batch = MIN(4 * batch, BATCH_MAX)) {
		uint64_t start = clock_ns(CLOCK_MONOTONIC);
		size_t size = MIN(batch, count - closed);
		parallel_for(size, size, close_one, links + closed);
		closed += size;
		if (clock_ns(CLOCK_MONOTONIC) - start > QUICK_BATCH_MS * NS_PER_MS)
			break;
	}
	return closed;
}

struct work {
	uint32_t *links, *events;
	size_t count;
	size_t closed_links;	    /* how many of the first links are already closed */
	int pause_fd;		    /* PAUSE_FILE, or -1 never to pause */
	_Atomic unsigned paused_ms; /* the sum of all the threads' pauses */
};

static void detach_one(void *argument, size_t index)
{
	struct work *work = argument;
	for (; work->paused_ms < ALL_PAUSES_MS && is_byte_locked(work->pause_fd, 0);
	     work->paused_ms += PAUSE_STEP_MS)
		usleep(PAUSE_STEP_MS * 1000);
	if (index >= work->closed_links)
		close_one(work->links, index);
	close_one(work->events, index);
}

static void detach_rest(struct work *work)
{
	// Links and events wait under different locks, so two threads keep both busy. More would
	// only lengthen the queues for other users of those locks.
	parallel_for(work->count, 2, detach_one, work);
}

/* Closes whatever the recorder had itself inherited, such as a pipe from its shell. */
static void close_all_but(const struct number_list *fds)
{
	uint32_t last = STDERR_FILENO;
	for (size_t i = 0; i < fds->count; i++)
		last = MAX(last, fds->items[i]);
	scoped_free bool *is_kept = xcalloc(last + 1, sizeof(*is_kept));
	for (size_t i = 0; i < fds->count; i++)
		is_kept[fds->items[i]] = true;
	for (uint32_t fd = STDERR_FILENO + 1; fd < last; fd++)
		if (!is_kept[fd])
			close((int)fd);
	closefrom((int)last + 1);
}

int detach_process_run(char **arguments)
{
	struct number_list fds = { 0 };
	bool are_open = true;
	for (; *arguments; arguments++) {
		int fd = (int)strtol(*arguments, NULL, 10);
		are_open &= fd > STDERR_FILENO && fcntl(fd, F_GETFD) >= 0;
		*array_push(fds.items, fds.count) = fd;
	}
	scoped_free uint32_t *items = fds.items;
	if (!are_open || !fds.count || fds.count % 2)
		return EXIT_FAILURE;
	prctl(PR_SET_NAME, DETACH_PROCESS_NAME);
	close_all_but(&fds);
	// After this fork, a recorder that lives on has no child to reap.
	pid_t child = fork();
	if (child)
		_exit(child < 0);

	// Whoever closes a descriptor last does the waiting, so the recorder must be first.
	while (read(RECORDER_FD, &(char){ 0 }, 1) < 0 && errno == EINTR)
		continue;
	size_t count = fds.count / 2;
	size_t closed_links = close_in_batches(items, count);
	close(RECORDER_FD);
	detach_rest(&(struct work){ items, items + count, count, closed_links, PAUSE_FD, 0 });
	return EXIT_SUCCESS;
}

static void pass_on(posix_spawn_file_actions_t *actions, struct strings *arguments,
		    const struct number_list *fds)
{
	for (size_t i = 0; i < fds->count; i++) {
		int fd = (int)fds->items[i];
		// Duplicating a descriptor onto itself keeps it open across the exec.
		posix_spawn_file_actions_adddup2(actions, fd, fd);
		*array_push(arguments->items, arguments->count) = xasprintf("%d", fd);
	}
}

/* Starts the process, and returns true once it has its own copies of the descriptors. */
static bool spawn(int socket_fd, int tracefs_fd, const struct number_list *links,
		  const struct number_list *events)
{
	scoped_fd int pause_fd = open_pause_file(tracefs_fd);
	off_t byte = find_free_byte(pause_fd);
	if (!byte)
		return false;
	lock_byte(pause_fd, byte);
	scoped(strings_destroy) struct strings arguments = { 0 };
	strings_add(&arguments, DETACH_PROCESS_NAME);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket_fd, RECORDER_FD);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, pause_fd < 0 ? STDERR_FILENO : pause_fd,
					 PAUSE_FD);
	posix_spawn_file_actions_addchdir_np(&actions, "/");
	pass_on(&actions, &arguments, links);
	pass_on(&actions, &arguments, events);
	*array_push(arguments.items, arguments.count) = NULL;

	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_setsigmask(&attributes, &none);
	// A recorder adopts its command's orphans, and would take the process for one of those.
	int adopts = 0;
	prctl(PR_GET_CHILD_SUBREAPER, &adopts);
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	pid_t pid;
	int status = -1;
	if (posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, arguments.items, environ) ==
	    0)
		while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
			continue;
	prctl(PR_SET_CHILD_SUBREAPER, adopts);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return status == 0;
}

void detach_process_start(int tracefs_fd, const struct number_list *links,
			  const struct number_list *events)
{
	int ends[2] = { -1, -1 };
	bool has_process = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
			   spawn(ends[1], tracefs_fd, links, events);
	close_indirect(&ends[1]);
	scoped_fd int socket_fd = ends[0];
	if (!has_process) {
		size_t closed_links = close_in_batches(links->items, links->count);
		detach_rest(&(struct work){ links->items, events->items, links->count, closed_links,
					    -1, 0 });
		return;
	}
	for (size_t i = 0; i < links->count; i++) {
		close_one(links->items, i);
		close_one(events->items, i);
	}
	if (shutdown(socket_fd, SHUT_WR) == 0)
		poll(&(struct pollfd){ socket_fd, POLLIN, 0 }, 1, LINKS_WAIT_MS);
}
