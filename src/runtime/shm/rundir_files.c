#include "runtime/shm/rundir_files.h"

#include <signal.h>
#include <sys/resource.h>

#include "runtime/shm/raw_syscalls.h"

struct rundir_name rundir_user_dir_name(uid_t uid)
{
	struct rundir_name name;
	str_append_number(str_append(name.text, RUNDIR_USER_DIR_PREFIX), uid, 10);
	return name;
}

struct rundir_name rundir_buffer_name(uint64_t recorder_id, enum buffer_mode mode)
{
	struct rundir_name name;
	char *end = str_append_number(str_append(name.text, RUNDIR_BUFFER_PREFIX), recorder_id, 16);
	str_append(end, mode == BUFFER_LOCKED ? "-locked" : "");
	return name;
}

int rundir_open(const char *path, bool create)
{
	int fd = sys_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	if (fd != -ENOENT || !create)
		return fd;
	int made = sys_result(syscall(SYS_mkdirat, AT_FDCWD, path, 0700));
	if (made < 0 && made != -EEXIST)
		return made;
	fd = sys_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
	// A run directory that root makes is for every user, like /dev/shm. The owner is checked
	// because the path may no longer name what we made.
	struct stat info;
	if (fd >= 0 && made == 0 && sys_stat(fd, "", &info) == 0 && info.st_uid == 0)
		syscall(SYS_fchmod, fd, 01777);
	return fd;
}

/*
 * Returns `fd` if its file has this `owner` and `kind`, and nobody else can write to it. Otherwise
 * closes `fd` and returns a negative errno.
 */
static int checked(int fd, uid_t owner, mode_t kind, struct stat *info)
{
	if (fd < 0)
		return fd == -ELOOP || fd == -ENOTDIR || fd == -EISDIR ? -EPERM : fd;
	if (sys_stat(fd, "", info) == 0 && info->st_uid == owner &&
	    (info->st_mode & (S_IFMT | S_IWGRP | S_IWOTH)) == kind)
		return fd;
	sys_close(&fd);
	return -EPERM;
}

int rundir_open_user_dir(int run_fd, uid_t dir_uid, uid_t owner, bool create)
{
	const int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW;
	struct rundir_name name = rundir_user_dir_name(dir_uid);
	int fd = sys_open(run_fd, name.text, flags, 0);
	if (fd == -ENOENT && create) {
		int made = sys_result(syscall(SYS_mkdirat, run_fd, name.text, 0700));
		if (made < 0 && made != -EEXIST)
			return made;
		fd = sys_open(run_fd, name.text, flags, 0);
	}
	struct stat info;
	return checked(fd, owner, S_IFDIR, &info);
}

int rundir_open_file(int directory_fd, const char *name, int flags, uid_t owner, size_t *ret_size)
{
	// If the program has closed its standard descriptors, fill them first. As descriptor 1 or
	// 2, the file would receive what another thread prints.
	scoped_sys_fd int filler = directory_fd < 2 ? sys_open(directory_fd, ".", O_PATH, 0) : -1;
	__attribute__((unused)) scoped_sys_fd int second =
		filler == 0 || filler == 1 ? sys_open(directory_fd, ".", O_PATH, 0) : -1;
	struct stat info = { 0 };
	int fd = sys_open(directory_fd, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600);
	fd = checked(fd, owner, S_IFREG, &info);
	*ret_size = info.st_size;
	return fd;
}

static int open_sized(int directory_fd, const char *name, int flags, uid_t owner, size_t allocated,
		      size_t full_size)
{
	size_t size;
	int fd = rundir_open_file(directory_fd, name, flags, owner, &size);
	if (fd < 0 || size >= full_size)
		return fd;
	int result = flags & O_CREAT ? rundir_allocate(fd, 0, allocated) : -ENOENT;
	if (result == 0)
		result = rundir_resize(fd, full_size);
	if (result == 0)
		return fd;
	sys_close(&fd);
	return result;
}

int rundir_open_control_page(int directory_fd, int flags, uid_t owner)
{
	return open_sized(directory_fd, RUNDIR_CONTROL_PAGE, flags, owner, 4096,
			  sizeof(struct control_page));
}

int rundir_open_status_page(int directory_fd, int flags, uid_t owner)
{
	return open_sized(directory_fd, RUNDIR_STATUS_PAGE, flags, owner, STATUS_PAGE_SIZE,
			  STATUS_PAGE_SIZE);
}

/* Growing a file past the limit would raise SIGXFSZ, which kills. */
static bool within_file_limit(size_t size)
{
	struct rlimit limit;
	return syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 && size <= limit.rlim_cur;
}

int rundir_allocate(int fd, size_t offset, size_t size)
{
	if (!within_file_limit(offset + size))
		return -EFBIG;

	// tmpfs starts again after each signal, so a fast timer would never let it finish. SIGSYS
	// stays open, since a sandbox that raises it while it is blocked kills the process.
	uint64_t blocked = ~(UINT64_C(1) << (SIGSYS - 1));
	uint64_t before = 0;
	bool masked = syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof(before)) ==
		      0;
	int result;
	do
		result = sys_result(syscall(SYS_fallocate, fd, FALLOC_FL_KEEP_SIZE, offset, size));
	while (result == -EINTR && masked);
	if (masked)
		syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(before));
	return result == -EOPNOTSUPP ? 0 : result;
}

int rundir_resize(int fd, size_t size)
{
	return within_file_limit(size) ? sys_result(syscall(SYS_ftruncate, fd, size)) : -EFBIG;
}
