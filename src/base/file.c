#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_FLAGS = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY };

/* Reads the file that `descriptor` has open, and closes it. If it is -1, returns errno. */
static int read_whole(int descriptor, size_t limit, struct text *out)
{
	scoped_fd int fd = descriptor;
	struct stat info;
	if (fd < 0 || fstat(fd, &info) < 0)
		return errno;
	if (!S_ISREG(info.st_mode))
		return S_ISDIR(info.st_mode) ? EISDIR : EINVAL;

	out->length = 0;
	for (;;) {
		size_t room = 4096 + out->length;
		ssize_t count = read(fd, text_reserve(out, room), room);
		if (count == 0)
			return 0;
		if (count < 0 && errno != EINTR)
			return errno;
		out->length += count > 0 ? count : 0;
		if (out->length > limit)
			return EFBIG;
	}
}

int file_read(int dir_fd, const char *path, size_t limit, struct text *out)
{
	return read_whole(openat(dir_fd, path, READ_FLAGS), limit, out);
}

int file_reopen(int handle)
{
	struct stat info;
	if (fstat(handle, &info) < 0)
		return -1;
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	errno = EINVAL;
	int fd = S_ISREG(info.st_mode) ? open(path, READ_FLAGS) : -1;
	// Some file systems, such as 9p, would otherwise give short reads.
	if (fd >= 0)
		fcntl(fd, F_SETFL, 0);
	return fd;
}

int file_read_handle(int handle, size_t limit, struct text *out)
{
	return read_whole(file_reopen(handle), limit, out);
}

char *file_read_system(const char *format, ...)
{
	scoped_text struct text path = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&path, format, args);
	va_end(args);

	scoped_text struct text contents = { 0 };
	if (file_read(AT_FDCWD, text_string(&path), 16 << 20, &contents))
		return NULL;
	return text_take(&contents);
}

static bool sudo_id(const char *variable, unsigned *ret)
{
	const char *text = getenv(variable);
	char *end = NULL;
	*ret = text ? strtoul(text, &end, 10) : 0;
	return text && *text && !*end;
}

bool sudo_ids(uid_t *ret_uid, gid_t *ret_gid)
{
	return geteuid() == 0 && sudo_id("SUDO_UID", ret_uid) && sudo_id("SUDO_GID", ret_gid);
}

int file_open_private(int dir_fd, const char *path, int flags)
{
	flags |= O_WRONLY | O_CREAT | O_CLOEXEC;
	int fd = openat(dir_fd, path, flags | O_EXCL, 0600);
	if (fd < 0)
		return openat(dir_fd, path, flags, 0600);
	uid_t uid;
	gid_t gid;
	// If the file system refuses the change of owner, the file is still usable.
	if (sudo_ids(&uid, &gid))
		(void)!fchown(fd, uid, gid);
	return fd;
}

int file_write(int fd, const void *data, size_t size, off_t offset)
{
	for (size_t done = 0; done < size;) {
		const char *from = (const char *)data + done;
		ssize_t count = offset < 0 ? write(fd, from, size - done) :
					     pwrite(fd, from, size - done, offset + (off_t)done);
		if (count < 0 && errno != EINTR)
			return errno;
		done += count > 0 ? count : 0;
	}
	return 0;
}

bool file_is_at(int fd, int dir_fd, const char *path)
{
	struct stat opened, named;
	return fstat(fd, &opened) == 0 && fstatat(dir_fd, path, &named, AT_EMPTY_PATH) == 0 &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool file_lock(int fd)
{
	return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0;
}

bool file_is_locked(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };
	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int file_replace(int dir_fd, const char *path, const struct text *contents)
{
	const char *name = basename(path);
	scoped_free char *temporary = xasprintf("%.*s.weft-%d", (int)(name - path), path, getpid());
	int fd = openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return errno;
	int code = file_write(fd, contents->data, contents->length, 0);
	if ((close(fd) < 0 && !code) || (!code && renameat(dir_fd, temporary, dir_fd, path) < 0))
		code = errno;
	if (code)
		unlinkat(dir_fd, temporary, 0);
	return code;
}
