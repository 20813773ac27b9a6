#include "sink/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "base/path.h"
#include "base/units.h"
#include "ctf/common/format.h"
#include "sink/existing_trace.h"

/* Creates a directory that is named after the time. Two recordings may begin within a second. */
static int make_dated(char **ret)
{
	scoped_free char *stamp = xasprintf("weft-%s", date_format(DATE_IN_NAMES).text);
	*ret = xstrdup(stamp);
	for (int copy = 2; mkdir(*ret, 0700) < 0; copy++) {
		if (errno != EEXIST)
			return -1;
		free(*ret);
		*ret = xasprintf("%s-%d", stamp, copy);
	}
	return 0;
}

static bool is_empty(DIR *listing)
{
	for (struct dirent *entry; (entry = readdir(listing));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    strcmp(entry->d_name, "lost+found") != 0)
			return false;
	return true;
}

/* Returns whether somebody has replaced a directory that was just made. Only root needs to know. */
static bool was_swapped(int fd)
{
	struct stat info;
	if (geteuid() != 0 || (fstat(fd, &info) == 0 && info.st_uid == 0 && !(info.st_mode & 022)))
		return false;
	// FAT, and NFS that squashes root, choose owners and modes themselves.
	struct statfs system;
	return fstatfs(fd, &system) < 0 ||
	       (system.f_type != MSDOS_SUPER_MAGIC && system.f_type != EXFAT_SUPER_MAGIC &&
		system.f_type != NFS_SUPER_MAGIC && system.f_type != V9FS_MAGIC &&
		system.f_type != FUSE_SUPER_MAGIC && system.f_type != CIFS_SUPER_MAGIC &&
		system.f_type != SMB2_SUPER_MAGIC);
}

static struct error *directory_open(struct directory *directory, const char *path,
				    bool must_be_empty)
{
	if (path) {
		directory->path = xstrdup(path);
		path_make_parents(directory->path);
	}
	directory->is_new = (path ? mkdir(path, 0700) : make_dated(&directory->path)) == 0;
	if (!directory->is_new && errno != EEXIST)
		return error_os(errno, "cannot create the output directory '%s'", directory->path);

	directory->fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC |
						      (directory->is_new ? O_NOFOLLOW : 0));
	scoped_dir DIR *listing = directory->fd < 0 ? NULL : dir_open(directory->fd, ".");
	if (!listing || faccessat(directory->fd, ".", W_OK, AT_EACCESS) < 0)
		return error_os(errno, "cannot write to the output directory '%s'",
				directory->path);
	if ((must_be_empty && !is_empty(listing)) ||
	    (directory->is_new && was_swapped(directory->fd)))
		return error_new("the output directory '%s' is not empty", directory->path);
	return NULL;
}

/* Returns false if another recorder has the lock. A file system without locks is no obstacle. */
static bool lock(int fd)
{
	return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void directory_unlock(const struct directory *directory)
{
	flock(directory->fd, LOCK_UN);
}

static struct error *refuse_locked(const char *path)
{
	return error_new(
		"another session is writing to '%s'; destroy it, or choose another directory",
		path);
}

struct error *directory_create(struct directory *directory, const char *path)
{
	*directory = (struct directory){ .fd = -1 };
	struct error *err = directory_open(directory, path, true);
	if (!err)
		lock(directory->fd);
	return err ? error_advise(err, "choose another with -o") : NULL;
}

static int make_private(int parent_fd, const char *name)
{
	if (mkdirat(parent_fd, name, 0700) < 0)
		return -1;
	scoped_fd int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0) {
		// A later attempt must not find the directory in its way.
		int code = errno;
		unlinkat(parent_fd, name, AT_REMOVEDIR);
		errno = code;
	} else if (was_swapped(fd)) {
		errno = EPERM;
		return -1;
	}
	return take_fd(&fd);
}

static struct error *move_aside(const struct directory *directory, const struct strings *names,
				char **ret)
{
	scoped_free char *real = realpath(directory->path, NULL);
	scoped_fd int fd = real && mkdtemp(*ret = xasprintf("%s.earlier-XXXXXX", real)) ?
				   open(*ret, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) :
				   -1;
	for (char **name = names->items; name < names->items + names->count; name++)
		if (fd < 0 || renameat(directory->fd, *name, fd, *name) < 0)
			return error_advise(error_os(errno,
						     "cannot move the earlier trace in '%s' aside",
						     directory->path),
					    "remove it, or choose another directory");
	return NULL;
}

struct error *directory_reuse(struct directory *directory, const char *path, char **ret_moved)
{
	*directory = (struct directory){ .fd = -1 };
	struct error *err = directory_open(directory, path, false);
	if (!err && !lock(directory->fd)) {
		directory->is_new = false;
		return refuse_locked(path);
	}
	scoped(strings_destroy) struct strings names = { 0 };
	if (err || (err = existing_trace_find(directory->fd, path, &names)))
		return err;
	return names.count ? move_aside(directory, &names, ret_moved) : NULL;
}

/* This makes a directory, since permissions do not say what a file system such as /proc refuses. */
static struct error *check_creatable(const char *path)
{
	scoped_free char *parent = xstrdup(path);
	for (char *slash; lstat(parent, &(struct stat){ 0 }) < 0 && errno == ENOENT &&
			  (slash = strrchr(parent, '/'));)
		*slash = '\0';
	scoped_free char *probe = xasprintf("%s/.weft-XXXXXX", parent);
	if (!mkdtemp(probe))
		return error_os(errno, "cannot write to the output directory '%s'", path);
	rmdir(probe);
	return NULL;
}

struct error *directory_check_reuse(const char *path, const struct strings *vacated)
{
	struct error *err = check_creatable(path);
	scoped_fd int fd = err ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return err;
	bool is_vacated = false;
	for (size_t i = 0; i < vacated->count; i++)
		is_vacated |= file_is_at(fd, AT_FDCWD, vacated->items[i]);
	scoped(strings_destroy) struct strings names = { 0 };
	return is_vacated || lock(fd) ? existing_trace_find(fd, path, &names) : refuse_locked(path);
}

struct error *directory_create_in(struct directory *directory, const struct directory *parent,
				  const char *name)
{
	*directory = (struct directory){ xasprintf("%s/%s", parent->path, name), .is_new = true };
	directory->fd = make_private(parent->fd, name);
	return directory->fd < 0 ? error_os(errno, "cannot create '%s'", directory->path) : NULL;
}

static int descend_once(struct directory *directory, int parent_fd, const char *name)
{
	for (size_t i = 0; i < directory->subdirectory_count; i++)
		if (directory->subdirectories[i].parent_fd == parent_fd &&
		    strcmp(directory->subdirectories[i].name, name) == 0)
			return directory->subdirectories[i].fd;
	int fd = make_private(parent_fd, name);
	if (fd >= 0)
		*array_push(directory->subdirectories, directory->subdirectory_count) =
			(struct subdirectory){ parent_fd, fd, xstrdup(name) };
	return fd;
}

struct error *directory_descend(struct directory *directory, const char *path, int *ret)
{
	scoped_free char *copy = xstrdup(path);
	*ret = directory->fd;
	for (char *rest = copy; rest;)
		if ((*ret = descend_once(directory, *ret, strsep(&rest, "/"))) < 0)
			return error_os(errno, "cannot create '%s/%s'", directory->path, path);
	return NULL;
}

struct error *directory_give_to_sudo_user(struct directory *directory)
{
	uid_t uid;
	gid_t gid;
	if (directory->fd < 0 || !sudo_ids(&uid, &gid))
		return NULL;
	// Work from the inside out, so that the user can reach nothing that root still changes.
	int failed = 0;
	for (size_t i = directory->subdirectory_count; i-- > 0;) {
		int fd = directory->subdirectories[i].fd;
		scoped_dir DIR *listing = dir_open(fd, ".");
		for (const char *name; (name = dir_next(listing));)
			failed |= fchownat(fd, name, uid, gid, AT_SYMLINK_NOFOLLOW);
		failed |= fchown(fd, uid, gid);
	}
	if (directory->is_new)
		failed |= fchown(directory->fd, uid, gid);
	return failed ? error_os(errno, "cannot give '%s' to user %u", directory->path, uid) : NULL;
}

static uint64_t measure_entries(int fd)
{
	uint64_t size = 0;
	struct stat info;
	scoped_dir DIR *listing = dir_open(fd, ".");
	for (const char *name; (name = dir_next(listing));)
		if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
			size += MAX(512 * (uint64_t)info.st_blocks, (uint64_t)info.st_size);
	return size;
}

uint64_t directory_measure(const struct directory *directory)
{
	struct stat info;
	uint64_t size = fstat(directory->fd, &info) == 0 ?
				512 * info.st_blocks + measure_entries(directory->fd) :
				0;
	for (size_t i = 0; i < directory->subdirectory_count; i++)
		size += measure_entries(directory->subdirectories[i].fd);
	return size;
}

static void forget_subdirectories(struct directory *directory)
{
	for (size_t i = 0; i < directory->subdirectory_count; i++) {
		close(directory->subdirectories[i].fd);
		free(directory->subdirectories[i].name);
	}
	free(take_ptr(&directory->subdirectories));
	directory->subdirectory_count = 0;
}

static bool has_its_subdirectories(const struct directory *directory)
{
	for (const struct subdirectory *inner = directory->subdirectories;
	     inner < directory->subdirectories + directory->subdirectory_count; inner++)
		if (!file_is_at(inner->fd, inner->parent_fd, inner->name))
			return false;
	return true;
}

struct error *directory_make_archive(const struct directory *directory, const char *name, int *ret)
{
	if (!has_its_subdirectories(directory))
		return error_new("the trace in '%s' has been removed", directory->path);
	bool is_new = mkdirat(directory->fd, TRACE_ARCHIVES_DIRECTORY, 0700) == 0;
	scoped_fd int archives_fd = openat(directory->fd, TRACE_ARCHIVES_DIRECTORY,
					   O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	uid_t uid;
	gid_t gid;
	if (archives_fd < 0 ||
	    (is_new && sudo_ids(&uid, &gid) && !was_swapped(archives_fd) &&
	     fchown(archives_fd, uid, gid) < 0) ||
	    (*ret = make_private(archives_fd, name)) < 0)
		return error_os(errno, "cannot create '%s/" TRACE_ARCHIVES_DIRECTORY "/%s'",
				directory->path, name);
	return NULL;
}

struct error *directory_archive(struct directory *directory, int archive_fd)
{
	for (size_t i = directory->subdirectory_count; i-- > 0;) {
		const struct subdirectory *inner = &directory->subdirectories[i];
		if (inner->parent_fd == directory->fd &&
		    renameat(directory->fd, inner->name, archive_fd, inner->name) < 0)
			return error_os(errno, "cannot move '%s/%s' to the archives",
					directory->path, inner->name);
	}
	struct error *err = directory_give_to_sudo_user(directory);
	uid_t uid;
	gid_t gid;
	if (!err && sudo_ids(&uid, &gid) && fchown(archive_fd, uid, gid) < 0)
		err = error_os(errno, "cannot give '%s' to user %u", directory->path, uid);
	forget_subdirectories(directory);
	return err;
}

bool directory_is_intact(const struct directory *directory)
{
	return has_its_subdirectories(directory) &&
	       file_is_at(directory->fd, AT_FDCWD, directory->path);
}

void directory_empty(struct directory *directory)
{
	for (size_t i = directory->subdirectory_count; i-- > 0;) {
		const struct subdirectory *subdirectory = &directory->subdirectories[i];
		scoped_dir DIR *listing = dir_open(subdirectory->fd, ".");
		for (const char *name; (name = dir_next(listing));)
			unlinkat(subdirectory->fd, name, 0);
		unlinkat(subdirectory->parent_fd, subdirectory->name, AT_REMOVEDIR);
	}
	forget_subdirectories(directory);
}

void directory_remove(struct directory *directory)
{
	directory_empty(directory);
	if (directory->is_new)
		rmdir(directory->path);
}

void directory_destroy(struct directory *directory)
{
	forget_subdirectories(directory);
	close_indirect(&directory->fd);
	free(directory->path);
}
