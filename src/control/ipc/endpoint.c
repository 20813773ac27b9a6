#include "control/ipc/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "record/common/recovery_manifest.h"
#include "runtime/shm/rundir_files.h"

#define FOLDER "control"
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

int places_open(bool create)
{
	scoped_fd int own_fd = own_folder_open(create);
	return open_private(own_fd, FOLDER, create);
}

static char *name_place(const char *session)
{
	return session ? xasprintf(PREFIX "%s", session) : xstrdup("hub");
}

static int open_place(const char *session, bool create)
{
	scoped_fd int places_fd = session && strchr(session, '/') ? -ENOENT : places_open(create);
	scoped_free char *name = name_place(session);
	return open_private(places_fd, name, create);
}

int place_open(const char *session)
{
	return open_place(session, false);
}

enum place_state place_state(int place_fd)
{
	scoped_fd int fd = openat(place_fd, LOCK, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat info;
	if (fd >= 0 && file_is_locked(fd))
		return PLACE_TAKEN;
	return fd >= 0 && fstat(fd, &info) == 0 && info.st_size && info.st_nlink ? PLACE_DEAD :
										   PLACE_FREE;
}

enum place_state place_state_of(const char *session)
{
	scoped_fd int fd = place_open(session);
	return place_state(fd);
}

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

void places_list(struct strings *ret)
{
	*ret = (struct strings){ 0 };
	scoped_fd int fd = places_open(false);
	scoped_dir DIR *listing = fd < 0 ? NULL : folder_open(fd, ".");
	for (const char *name; (name = folder_next(listing));)
		if (text_has_prefix(name, PREFIX) && place_state_of(name + strlen(PREFIX)))
			strings_add(ret, name + strlen(PREFIX));
	if (ret->count)
		qsort(ret->items, ret->count, sizeof(*ret->items), compare_names);
}

/* The whole path may be longer than a socket's can be. */
static struct sockaddr_un address_in(int place_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET, place_fd);
	return address;
}

/* 0 or an errno. ENOENT means that its last holder was removing it meanwhile. */
static int try_claim(struct place_claim *claim)
{
	if ((claim->fd = open_place(claim->session, true)) < 0)
		return -claim->fd;
	if ((claim->lock_fd =
		     openat(claim->fd, LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) < 0)
		return errno;
	if (!file_lock(claim->lock_fd))
		return EEXIST;
	if (place_is_lost(claim))
		return ENOENT;
	struct sockaddr_un address = address_in(claim->fd);
	unlinkat(claim->fd, SOCKET, 0);
	claim->socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (claim->socket_fd < 0 || bind(claim->socket_fd, (void *)&address, sizeof(address)) < 0 ||
	    listen(claim->socket_fd, SOMAXCONN) < 0)
		return errno;
	place_sign(claim);
	return 0;
}

struct error *place_claim(const char *session, struct place_claim *ret)
{
	int code = ENOENT;
	for (int tries = 0; tries < 100 && code == ENOENT; tries++) {
		*ret = (struct place_claim){ string_copy(session), -1, -1, -1 };
		if ((code = try_claim(ret)))
			place_leave(ret);
	}
	if (code == EEXIST) {
		struct error *err = error_new("there is a session '%s' already; choose another "
					      "name, or destroy it",
					      session ? session : "");
		err->code = code;
		return err;
	}
	return !code ? NULL :
		       error_advise(error_os(code, "cannot use the run folder '%s'",
					     rundir_path(getenv(RUNDIR_VARIABLE))),
				    "set " RUNDIR_VARIABLE " to another, for applications too");
}

void place_sign(const struct place_claim *claim)
{
	char text[16];
	file_write(claim->lock_fd, text, snprintf(text, sizeof(text), "%10d\n", getpid()), 0);
}

bool place_is_lost(const struct place_claim *claim)
{
	struct stat info;
	return fstat(claim->lock_fd, &info) < 0 || !info.st_nlink;
}

void place_release(struct place_claim *claim)
{
	bool is_ours = claim->fd >= 0 && !place_is_lost(claim);
	scoped_dir DIR *listing = is_ours ? folder_open(claim->fd, ".") : NULL;
	for (const char *name; (name = folder_next(listing));)
		if (strcmp(name, LOCK) != 0)
			unlinkat(claim->fd, name, 0);
	scoped_fd int places_fd = is_ours ? places_open(false) : -1;
	scoped_free char *name = name_place(claim->session);
	if (is_ours && unlinkat(claim->fd, LOCK, 0) == 0)
		unlinkat(places_fd, name, AT_REMOVEDIR);
	place_leave(claim);
}

void place_leave(struct place_claim *claim)
{
	close_indirect(&claim->socket_fd);
	close_indirect(&claim->lock_fd);
	close_indirect(&claim->fd);
	free(claim->session);
	*claim = (struct place_claim){ NULL, -1, -1, -1 };
}

int place_connect(const char *session)
{
	scoped_fd int place_fd = place_open(session);
	if (place_fd < 0)
		return place_fd;
	struct sockaddr_un address = address_in(place_fd);
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return fd >= 0 && connect(fd, (void *)&address, sizeof(address)) == 0 ? take_fd(&fd) :
										-errno;
}
