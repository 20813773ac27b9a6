#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READING = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY };

/* Takes the descriptor. */
static int read_whole(int opened, size_t limit, struct text *out)
{
	scoped_fd int fd = opened;
	struct stat info;
	if (fd < 0 || fstat(fd, &info) < 0)
		return errno;
	if (!S_ISREG(info.st_mode))
		return S_ISDIR(info.st_mode) ? EISDIR : EINVAL;

	out->length = 0;
	for (;;) {
		size_t room = 4096 + out->length;
		ssize_t count = read(fd, text_room(out, room), room);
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
	return read_whole(openat(dir_fd, path, READING), limit, out);
}

int file_reopen(int handle)
{
	struct stat info;
	if (fstat(handle, &info) < 0)
		return -1;
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	errno = EINVAL;
	int fd = S_ISREG(info.st_mode) ? open(path, READING) : -1;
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
	// Where a file system will not have that, the file is still of use.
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
	struct stat own, named;
	return fstat(fd, &own) == 0 && fstatat(dir_fd, path, &named, AT_EMPTY_PATH) == 0 &&
	       own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

DIR *dir_open(int dir_fd, const char *path)
{
	scoped_fd int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (directory)
		take_fd(&fd);
	return directory;
}

const char *dir_next(DIR *directory)
{
	for (struct dirent *entry; directory && (entry = readdir(directory));)
		if (entry->d_name[0] != '.')
			return entry->d_name;
	return NULL;
}

uint32_t dir_next_id(DIR *directory)
{
	uint32_t id = 0;
	for (const char *name; !id && (name = dir_next(directory));)
		id = strtoul(name, NULL, 10);
	return id;
}

void dir_close(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}

char *program_find(const char *name)
{
	if (strchr(name, '/'))
		return xstrdup(name);
	const char *search = getenv("PATH");
	for (const char *at = search ? search : "/bin:/usr/bin";; at++) {
		int length = (int)strcspn(at, ":");
		scoped_free char *path = xasprintf("%.*s%s%s", length, at, length ? "/" : "", name);
		struct stat info;
		if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0)
			return take_ptr(&path);
		at += length;
		if (!*at)
			return NULL;
	}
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

char *path_from(const char *directory, const char *path)
{
	scoped_free char *whole = xasprintf("%s/%s", *path == '/' ? "" : directory, path);
	scoped_text struct text plain = { 0 };
	// ".." stays, since what comes before it may be a link.
	for (char *rest = whole, *part; (part = strsep(&rest, "/"));)
		if (*part && strcmp(part, ".") != 0)
			text_printf(&plain, "/%s", part);
	return xstrdup(plain.length ? text_string(&plain) : "/");
}

void path_make_parents(const char *path)
{
	scoped_free char *copy = xstrdup(path);
	for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
		*slash = '\0';
		mkdir(copy, 0777);
		*slash = '/';
	}
}

int file_replace(int dir_fd, const char *path, const struct text *contents)
{
	const char *name = basename(path);
	scoped_free char *hidden = xasprintf("%.*s.weft-%d", (int)(name - path), path, getpid());
	int fd = openat(dir_fd, hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return errno;
	int code = file_write(fd, contents->data, contents->length, 0);
	if ((close(fd) < 0 && !code) || (!code && renameat(dir_fd, hidden, dir_fd, path) < 0))
		code = errno;
	if (code)
		unlinkat(dir_fd, hidden, 0);
	return code;
}
