#include "control/ipc/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "record/common/recovery_manifest.h"
#include "runtime/shm/rundir_files.h"

#define DIRECTORY "control"
#define PREFIX "session-"
#define LOCK "lock"
#define SOCKET "socket"

static int open_private(int parent_fd, const char *name, bool create)
{
	if (parent_fd < 0)
		return parent_fd;
	if (create && mkdirat(parent_fd, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int control_directory_open(bool create)
{
	scoped_fd int own_fd = own_user_dir_open(create);
	return open_private(own_fd, DIRECTORY, create);
}

static char *directory_name(const char *session)
{
	return session ? xasprintf(PREFIX "%s", session) : xstrdup("hub");
}

static int open_endpoint(const char *session, bool create)
{
	scoped_fd int control_fd = session && strchr(session, '/') ? -ENOENT :
								     control_directory_open(create);
	scoped_free char *name = directory_name(session);
	return open_private(control_fd, name, create);
}

int endpoint_open(const char *session)
{
	return open_endpoint(session, false);
}

enum endpoint_state endpoint_state(int endpoint_fd)
{
	scoped_fd int fd = openat(endpoint_fd, LOCK, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat info;
	if (fd >= 0 && file_is_locked(fd))
		return ENDPOINT_ALIVE;
	return fd >= 0 && fstat(fd, &info) == 0 && info.st_size && info.st_nlink ? ENDPOINT_DEAD :
										   ENDPOINT_FREE;
}

enum endpoint_state endpoint_state_of(const char *session)
{
	scoped_fd int fd = endpoint_open(session);
	return endpoint_state(fd);
}

int endpoint_read_pid(const char *session)
{
	scoped_fd int fd = endpoint_open(session);
	scoped_text struct text contents = { 0 };
	return file_read(fd, LOCK, 64, &contents) ? 0 :
						    (int)strtol(text_string(&contents), NULL, 10);
}

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

void endpoints_list_sessions(struct strings *ret)
{
	*ret = (struct strings){ 0 };
	scoped_fd int fd = control_directory_open(false);
	scoped_dir DIR *listing = fd < 0 ? NULL : dir_open(fd, ".");
	for (const char *name; (name = dir_next(listing));)
		if (text_has_prefix(name, PREFIX) && endpoint_state_of(name + strlen(PREFIX)))
			strings_add(ret, name + strlen(PREFIX));
	if (ret->count)
		qsort(ret->items, ret->count, sizeof(*ret->items), compare_names);
}

/* Goes through /proc/self/fd, because the real path may be too long for a socket's address. */
static struct sockaddr_un address_in(int endpoint_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET,
		 endpoint_fd);
	return address;
}

/* Returns 0 or an errno. ENOENT means that the endpoint's last holder was just removing it. */
static int try_claim(struct endpoint_claim *claim)
{
	if ((claim->fd = open_endpoint(claim->session, true)) < 0)
		return -claim->fd;
	if ((claim->lock_fd =
		     openat(claim->fd, LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) < 0)
		return errno;
	if (!file_lock(claim->lock_fd))
		return EEXIST;
	if (endpoint_was_removed(claim))
		return ENOENT;
	struct sockaddr_un address = address_in(claim->fd);
	unlinkat(claim->fd, SOCKET, 0);
	claim->socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (claim->socket_fd < 0 || bind(claim->socket_fd, (void *)&address, sizeof(address)) < 0 ||
	    listen(claim->socket_fd, SOMAXCONN) < 0)
		return errno;
	endpoint_write_pid(claim);
	return 0;
}

struct error *endpoint_claim(const char *session, struct endpoint_claim *ret)
{
	int code = ENOENT;
	for (int tries = 0; tries < 100 && code == ENOENT; tries++) {
		*ret = (struct endpoint_claim){ string_copy(session), -1, -1, -1 };
		if ((code = try_claim(ret)))
			endpoint_close(ret);
	}
	if (code == EEXIST) {
		struct error *err = error_new(
			"there is a session '%s' already; choose another name, or destroy it",
			session ? session : "");
		err->code = code;
		return err;
	}
	return !code ? NULL :
		       error_advise(error_os(code, "cannot use the run directory '%s'",
					     rundir_path(getenv(RUNDIR_VARIABLE))),
				    "set " RUNDIR_VARIABLE " to another, for applications too");
}

void endpoint_write_pid(const struct endpoint_claim *claim)
{
	char text[16];
	file_write(claim->lock_fd, text, snprintf(text, sizeof(text), "%10d\n", getpid()), 0);
}

bool endpoint_was_removed(const struct endpoint_claim *claim)
{
	struct stat info;
	return fstat(claim->lock_fd, &info) < 0 || !info.st_nlink;
}

void endpoint_remove(struct endpoint_claim *claim)
{
	bool is_ours = claim->fd >= 0 && !endpoint_was_removed(claim);
	scoped_dir DIR *listing = is_ours ? dir_open(claim->fd, ".") : NULL;
	for (const char *name; (name = dir_next(listing));)
		if (strcmp(name, LOCK) != 0)
			unlinkat(claim->fd, name, 0);
	scoped_fd int control_fd = is_ours ? control_directory_open(false) : -1;
	scoped_free char *name = directory_name(claim->session);
	if (is_ours && unlinkat(claim->fd, LOCK, 0) == 0)
		unlinkat(control_fd, name, AT_REMOVEDIR);
	endpoint_close(claim);
}

void endpoint_close(struct endpoint_claim *claim)
{
	close_indirect(&claim->socket_fd);
	close_indirect(&claim->lock_fd);
	close_indirect(&claim->fd);
	free(claim->session);
	*claim = (struct endpoint_claim){ NULL, -1, -1, -1 };
}

int endpoint_connect(const char *session)
{
	scoped_fd int endpoint_fd = endpoint_open(session);
	if (endpoint_fd < 0)
		return endpoint_fd;
	struct sockaddr_un address = address_in(endpoint_fd);
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return fd >= 0 && connect(fd, (void *)&address, sizeof(address)) == 0 ? take_fd(&fd) :
										-errno;
}
