#include "runtime/libweft/startup.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/libweft/arena.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

static const struct startup untraced;
static const struct startup *_Atomic published;
static const struct control_page *_Atomic root_control_page;
static _Atomic uint64_t root_sought_at = UINT64_MAX;

static const char *find_rundir(void)
{
	const char *path = secure_getenv(RUNDIR_VARIABLE);
	if (!path || !*path)
		return RUNDIR_DEFAULT;
	if (*path == '/')
		return arena_copy_text(path);
	char *whole = arena_allocate(PATH_MAX + 1 + strlen(path));
	long size = whole ? syscall(SYS_getcwd, whole, PATH_MAX) : -1;
	if (size <= 0)
		return NULL;
	str_append(str_append(whole + size - 1, "/"), path);
	return whole;
}

/* Maps a control page, and closes its descriptor. Returns NULL with errno set on failure. */
static const struct control_page *map_control_page(int control_page_fd)
{
	scoped_sys_fd int fd = control_page_fd;
	errno = fd < 0 ? -fd : EPROTO;
	const struct control_page *page = fd < 0 ? NULL : sys_map(fd, sizeof(*page), PROT_READ);
	if (!page || load_relaxed(&page->version) <= LAYOUT_VERSION)
		return page;
	sys_unmap(page, sizeof(*page));
	return NULL;
}

/*
 * Opens the user directory. If a recorder's token has the user's id outside a user namespace, and
 * the directory with that id is ours, that directory is used.
 */
static int open_own_directory(struct startup *startup, int run_fd)
{
	const char *hint = startup->token ? strchr(startup->token, 'u') : NULL;
	uid_t outside = 0;
	for (const char *digit = hint ? hint + 1 : ""; *digit >= '0' && *digit <= '9'; digit++)
		outside = outside * 10 + (*digit - '0');
	int directory = hint && outside != startup->uid ?
				rundir_open_user_dir(run_fd, outside, startup->uid, false) :
				-1;
	startup->user_dir_uid = directory < 0 ? startup->uid : outside;
	return directory < 0 ? rundir_open_user_dir(run_fd, startup->uid, startup->uid, true) :
			       directory;
}

static void map_own_files(struct startup *startup)
{
	scoped_sys_fd int run_fd = rundir_open(startup->rundir, true);
	struct stat info;
	if (run_fd < 0 || sys_stat(run_fd, "", &info) < 0)
		return;
	startup->rundir_device = info.st_dev;
	startup->rundir_inode = info.st_ino;
	scoped_sys_fd int directory = open_own_directory(startup, run_fd);
	scoped_sys_fd int status_fd =
		directory < 0 ? directory :
				rundir_open_status_page(directory, O_RDWR | O_CREAT, startup->uid);
	if (status_fd < 0 ||
	    !(startup->status_page = sys_map(status_fd, STATUS_PAGE_SIZE, PROT_READ | PROT_WRITE)))
		return;

	// A mapping from a descriptor that was opened for writing could be made writable later.
	int page = rundir_open_control_page(directory, O_RDONLY, startup->uid);
	if (page == -ENOENT) {
		page = rundir_open_control_page(directory, O_RDWR | O_CREAT, startup->uid);
		sys_close(&page);
		page = rundir_open_control_page(directory, O_RDONLY, startup->uid);
	}
	startup->page = map_control_page(page);
}

int startup_open_rundir(const struct startup *startup)
{
	int run_fd = rundir_open(startup->rundir, false);
	struct stat info;
	if (run_fd >= 0 && sys_stat(run_fd, "", &info) == 0 &&
	    info.st_dev == startup->rundir_device && info.st_ino == startup->rundir_inode)
		return run_fd;
	sys_close(&run_fd);
	return -ESTALE;
}

static const struct control_page *map_root_control_page(const struct startup *startup)
{
	scoped_sys_fd int run_fd = startup_open_rundir(startup);
	scoped_sys_fd int directory = run_fd < 0 ? run_fd :
						   rundir_open_user_dir(run_fd, 0, 0, false);
	const struct control_page *page = map_control_page(
		directory < 0 ? directory : rundir_open_control_page(directory, O_RDONLY, 0));
	// Root may have published what we cannot read. Its recorder will warn of that, and make us
	// try again.
	for (int slot = 0; !page && errno != ENOENT && slot < CONTROL_SLOTS; slot++)
		add_relaxed(&startup->status_page->slots[CONTROL_PAGE_ROOT][slot].unknown_scope, 1);
	return page;
}

static bool tracing_is_disabled(uid_t uid)
{
	const char *disable = secure_getenv("WEFT_DISABLE");
	if (disable && *disable && strcmp(disable, "0") != 0)
		return true;
	// With a set-gid bit or file capabilities, the process has rights that the owner of its
	// buffers lacks.
	return getauxval(AT_SECURE) && uid != 0 && uid == getauxval(AT_UID);
}

/* Finds the name that the kernel gave the process at exec. */
static void find_name(char name[NAME_SIZE])
{
	const char *path = (const char *)getauxval(AT_EXECFN);
	const char *slash = path ? strrchr(path, '/') : NULL;
	const char *base = slash ? slash + 1 : path;
	for (int i = 0; base && base[i] && i < NAME_SIZE - 1; i++)
		name[i] = base[i];
}

static const struct startup *startup_create(void)
{
	uid_t uid = (uid_t)syscall(SYS_geteuid);
	struct startup *startup = tracing_is_disabled(uid) ? NULL :
							     arena_allocate(sizeof(*startup));
	if (!startup || !(startup->rundir = find_rundir()))
		return &untraced;

	const char *token = secure_getenv(RECORDER_TOKEN_NAME);
	struct timespec now = { 0 };
	syscall(SYS_clock_gettime, CLOCK_BOOTTIME, &now);
	startup->token = token ? arena_copy_text(token) : NULL;
	startup->allows_blocking = secure_getenv("LTTNG_UST_ALLOW_BLOCKING");
	startup->uid = uid;
	startup->pid = (uint32_t)syscall(SYS_getpid);
	startup->boottime = (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
	find_name(startup->name);
	map_own_files(startup);
	return startup;
}

const struct startup *startup_get(void)
{
	const struct startup *startup = atomic_load(&published);
	if (startup)
		return startup;
	const struct startup *fresh = startup_create();
	if (atomic_compare_exchange_strong(&published, &startup, fresh))
		return fresh;
	if (fresh->page)
		sys_unmap(fresh->page, sizeof(*fresh->page));
	if (fresh->status_page)
		sys_unmap(fresh->status_page, STATUS_PAGE_SIZE);
	return startup;
}

#ifdef WEFT_AGENT
bool startup_forget_failure(void)
{
	const struct startup *startup = atomic_load(&published);
	return startup && !startup->page && atomic_exchange(&published, NULL);
}
#endif

const struct control_page *startup_control_page(enum control_page_role role, uint64_t generation)
{
	const struct startup *startup = startup_get();
	if (role == CONTROL_PAGE_OWN)
		return startup->page;
	// Read in this order, since whoever sets `root_sought_at` has already tried to map the
	// page.
	bool sought = atomic_load(&root_sought_at) == generation;
	const struct control_page *page = atomic_load(&root_control_page);
	if (page || sought || startup->user_dir_uid == 0)
		return page;

	const struct control_page *fresh = map_root_control_page(startup);
	if (fresh && !atomic_compare_exchange_strong(&root_control_page, &page, fresh))
		sys_unmap(fresh, sizeof(*fresh));
	atomic_store(&root_sought_at, generation);
	return atomic_load(&root_control_page);
}
