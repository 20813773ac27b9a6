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

#include "base/file.h"
#include "base/units.h"
#include "ctf/common/format.h"
#include "sink/existing_trace.h"

/* Two recordings may begin within a second. */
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

/* Whether a folder that we have just made is now another. Only root could be misled by that. */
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

static struct error *folder_take(struct folder *folder, const char *path, bool must_be_empty)
{
	if (path) {
		folder->path = xstrdup(path);
		path_make_parents(folder->path);
	}
	folder->is_new = (path ? mkdir(path, 0700) : make_dated(&folder->path)) == 0;
	if (!folder->is_new && errno != EEXIST)
		return error_os(errno, "cannot create the output folder '%s'", folder->path);

	folder->fd = open(folder->path,
			  O_RDONLY | O_DIRECTORY | O_CLOEXEC | (folder->is_new ? O_NOFOLLOW : 0));
	scoped_dir DIR *listing = folder->fd < 0 ? NULL : folder_open(folder->fd, ".");
	if (!listing || faccessat(folder->fd, ".", W_OK, AT_EACCESS) < 0)
		return error_os(errno, "cannot write to the output folder '%s'", folder->path);
	if ((must_be_empty && !is_empty(listing)) || (folder->is_new && was_swapped(folder->fd)))
		return error_new("the output folder '%s' is not empty", folder->path);
	return NULL;
}

/* False if another has it. A file system without locks is no reason not to record. */
static bool lock(int fd)
{
	return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void folder_unlock(const struct folder *folder)
{
	flock(folder->fd, LOCK_UN);
}

static struct error *refuse_locked(const char *path)
{
	return error_new("another session is writing to '%s'; destroy it, or choose another folder",
			 path);
}

struct error *folder_create(struct folder *folder, const char *path)
{
	*folder = (struct folder){ .fd = -1 };
	struct error *err = folder_take(folder, path, true);
	if (!err)
		lock(folder->fd);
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

static struct error *move_aside(const struct folder *folder, const struct strings *names,
				char **ret)
{
	scoped_free char *real = realpath(folder->path, NULL);
	scoped_fd int fd = real && mkdtemp(*ret = xasprintf("%s.earlier-XXXXXX", real)) ?
				   open(*ret, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) :
				   -1;
	for (char **name = names->items; name < names->items + names->count; name++)
		if (fd < 0 || renameat(folder->fd, *name, fd, *name) < 0)
			return error_advise(error_os(errno,
						     "cannot move the earlier trace in '%s' aside",
						     folder->path),
					    "remove it, or choose another folder");
	return NULL;
}

struct error *folder_reuse(struct folder *folder, const char *path, char **ret_moved)
{
	*folder = (struct folder){ .fd = -1 };
	struct error *err = folder_take(folder, path, false);
	if (!err && !lock(folder->fd)) {
		folder->is_new = false;
		return refuse_locked(path);
	}
	scoped(strings_destroy) struct strings names = { 0 };
	if (err || (err = leftovers_find(folder->fd, path, &names)))
		return err;
	return names.count ? move_aside(folder, &names, ret_moved) : NULL;
}

/* By trying, since permissions do not tell what a file system such as /proc will refuse. */
static struct error *check_creatable(const char *path)
{
	scoped_free char *parent = xstrdup(path);
	for (char *slash; lstat(parent, &(struct stat){ 0 }) < 0 && errno == ENOENT &&
			  (slash = strrchr(parent, '/'));)
		*slash = '\0';
	scoped_free char *probe = xasprintf("%s/.weft-XXXXXX", parent);
	if (!mkdtemp(probe))
		return error_os(errno, "cannot write to the output folder '%s'", path);
	rmdir(probe);
	return NULL;
}

struct error *folder_check_reuse(const char *path, const struct strings *vacated)
{
	struct error *err = check_creatable(path);
	scoped_fd int fd = err ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return err;
	bool is_vacated = false;
	for (size_t i = 0; i < vacated->count; i++)
		is_vacated |= file_is_at(fd, AT_FDCWD, vacated->items[i]);
	scoped(strings_destroy) struct strings names = { 0 };
	return is_vacated || lock(fd) ? leftovers_find(fd, path, &names) : refuse_locked(path);
}

struct error *folder_create_in(struct folder *folder, const struct folder *parent, const char *name)
{
	*folder = (struct folder){ xasprintf("%s/%s", parent->path, name), .is_new = true };
	folder->fd = make_private(parent->fd, name);
	return folder->fd < 0 ? error_os(errno, "cannot create '%s'", folder->path) : NULL;
}

static int descend_once(struct folder *folder, int parent_fd, const char *name)
{
	for (size_t i = 0; i < folder->subfolder_count; i++)
		if (folder->subfolders[i].parent_fd == parent_fd &&
		    strcmp(folder->subfolders[i].name, name) == 0)
			return folder->subfolders[i].fd;
	int fd = make_private(parent_fd, name);
	if (fd >= 0)
		*array_push(folder->subfolders, folder->subfolder_count) =
			(struct subfolder){ parent_fd, fd, xstrdup(name) };
	return fd;
}

struct error *folder_descend(struct folder *folder, const char *path, int *ret)
{
	scoped_free char *copy = xstrdup(path);
	*ret = folder->fd;
	for (char *rest = copy; rest;)
		if ((*ret = descend_once(folder, *ret, strsep(&rest, "/"))) < 0)
			return error_os(errno, "cannot create '%s/%s'", folder->path, path);
	return NULL;
}

struct error *folder_hand_over(struct folder *folder)
{
	uid_t uid;
	gid_t gid;
	if (folder->fd < 0 || !sudo_ids(&uid, &gid))
		return NULL;
	// From the inside out, so that the user can reach nothing until we are done with it.
	int failed = 0;
	for (size_t i = folder->subfolder_count; i-- > 0;) {
		int fd = folder->subfolders[i].fd;
		scoped_dir DIR *listing = folder_open(fd, ".");
		for (const char *name; (name = folder_next(listing));)
			failed |= fchownat(fd, name, uid, gid, AT_SYMLINK_NOFOLLOW);
		failed |= fchown(fd, uid, gid);
	}
	if (folder->is_new)
		failed |= fchown(folder->fd, uid, gid);
	return failed ? error_os(errno, "cannot give '%s' to user %u", folder->path, uid) : NULL;
}

static uint64_t measure_entries(int fd)
{
	uint64_t size = 0;
	struct stat info;
	scoped_dir DIR *listing = folder_open(fd, ".");
	for (const char *name; (name = folder_next(listing));)
		if (fstatat(fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
			size += MAX(512 * (uint64_t)info.st_blocks, (uint64_t)info.st_size);
	return size;
}

uint64_t folder_measure(const struct folder *folder)
{
	struct stat info;
	uint64_t size = fstat(folder->fd, &info) == 0 ?
				512 * info.st_blocks + measure_entries(folder->fd) :
				0;
	for (size_t i = 0; i < folder->subfolder_count; i++)
		size += measure_entries(folder->subfolders[i].fd);
	return size;
}

static void forget_subfolders(struct folder *folder)
{
	for (size_t i = 0; i < folder->subfolder_count; i++) {
		close(folder->subfolders[i].fd);
		free(folder->subfolders[i].name);
	}
	free(take_ptr(&folder->subfolders));
	folder->subfolder_count = 0;
}

static bool has_its_subfolders(const struct folder *folder)
{
	for (const struct subfolder *inner = folder->subfolders;
	     inner < folder->subfolders + folder->subfolder_count; inner++)
		if (!file_is_at(inner->fd, inner->parent_fd, inner->name))
			return false;
	return true;
}

struct error *folder_make_archive(const struct folder *folder, const char *name, int *ret)
{
	if (!has_its_subfolders(folder))
		return error_new("the trace in '%s' has been removed", folder->path);
	bool is_new = mkdirat(folder->fd, TRACE_ARCHIVES_FOLDER, 0700) == 0;
	scoped_fd int archives_fd = openat(folder->fd, TRACE_ARCHIVES_FOLDER,
					   O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	uid_t uid;
	gid_t gid;
	if (archives_fd < 0 ||
	    (is_new && sudo_ids(&uid, &gid) && !was_swapped(archives_fd) &&
	     fchown(archives_fd, uid, gid) < 0) ||
	    (*ret = make_private(archives_fd, name)) < 0)
		return error_os(errno, "cannot create '%s/" TRACE_ARCHIVES_FOLDER "/%s'",
				folder->path, name);
	return NULL;
}

struct error *folder_archive(struct folder *folder, int archive_fd)
{
	for (size_t i = folder->subfolder_count; i-- > 0;) {
		const struct subfolder *inner = &folder->subfolders[i];
		if (inner->parent_fd == folder->fd &&
		    renameat(folder->fd, inner->name, archive_fd, inner->name) < 0)
			return error_os(errno, "cannot move '%s/%s' to the archives", folder->path,
					inner->name);
	}
	struct error *err = folder_hand_over(folder);
	uid_t uid;
	gid_t gid;
	if (!err && sudo_ids(&uid, &gid) && fchown(archive_fd, uid, gid) < 0)
		err = error_os(errno, "cannot give '%s' to user %u", folder->path, uid);
	forget_subfolders(folder);
	return err;
}

bool folder_is_intact(const struct folder *folder)
{
	return has_its_subfolders(folder) && file_is_at(folder->fd, AT_FDCWD, folder->path);
}

void folder_empty(struct folder *folder)
{
	for (size_t i = folder->subfolder_count; i-- > 0;) {
		const struct subfolder *subfolder = &folder->subfolders[i];
		scoped_dir DIR *listing = folder_open(subfolder->fd, ".");
		for (const char *name; (name = folder_next(listing));)
			unlinkat(subfolder->fd, name, 0);
		unlinkat(subfolder->parent_fd, subfolder->name, AT_REMOVEDIR);
	}
	forget_subfolders(folder);
}

void folder_remove(struct folder *folder)
{
	folder_empty(folder);
	if (folder->is_new)
		rmdir(folder->path);
}

void folder_destroy(struct folder *folder)
{
	forget_subfolders(folder);
	close_indirect(&folder->fd);
	free(folder->path);
}
