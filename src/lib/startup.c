#include "lib/startup.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "lib/arena.h"
#include "lib/thread.h"
#include "shm/rundir.h"
#include "shm/sys.h"

static const struct startup untraced;
static const struct startup *_Atomic published;
static const struct board *_Atomic root_board;
static _Atomic uint64_t root_sought_at = UINT64_MAX;

static const char *copy_text(const char *text)
{
	char *copy = arena_allocate(strlen(text) + 1);
	if (copy)
		put_text(copy, text);
	return copy;
}

static const char *find_rundir(void)
{
	const char *path = secure_getenv(RUNDIR_VARIABLE);
	if (!path || !*path)
		return RUNDIR_DEFAULT;
	if (*path == '/')
		return copy_text(path);
	char *whole = arena_allocate(PATH_MAX + 1 + strlen(path));
	long size = whole ? syscall(SYS_getcwd, whole, PATH_MAX) : -1;
	if (size <= 0)
		return NULL;
	put_text(put_text(whole + size - 1, "/"), path);
	return whole;
}

static struct board *map_board(const char *rundir, uid_t uid, bool own)
{
	scoped_sys_fd int run = rundir_open(rundir);
	scoped_sys_fd int folder = run < 0 ? run : rundir_open_folder(run, uid, uid, own);
	int flags = own ? O_RDWR | O_CREAT : O_RDONLY;
	scoped_sys_fd int fd = folder < 0 ? folder : rundir_open_board(folder, flags, uid);
	struct board *board = fd < 0 ? NULL : sys_map(fd, sizeof(*board), PROT_READ);
	if (!board)
		return NULL;
	if (load_relaxed(&board->version) <= LAYOUT_VERSION &&
	    (!own || syscall(SYS_mprotect, board, SECTION_ALIGN, PROT_READ | PROT_WRITE) == 0))
		return board;
	sys_unmap(board, sizeof(*board));
	return NULL;
}

static bool is_kept_out(uid_t uid)
{
	const char *disable = secure_getenv("WEFT_DISABLE");
	if (disable && *disable && strcmp(disable, "0") != 0)
		return true;
	// With a set-gid bit or file capabilities, it has rights that its buffers' owner lacks.
	return getauxval(AT_SECURE) && uid != 0 && uid == getauxval(AT_UID);
}

/* What the kernel named the process at exec. */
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
	struct startup *startup = is_kept_out(uid) ? NULL : arena_allocate(sizeof(*startup));
	if (!startup || !(startup->rundir = find_rundir()))
		return &untraced;

	const char *token = secure_getenv(SESSION_TOKEN_NAME);
	struct timespec now = { 0 };
	syscall(SYS_clock_gettime, CLOCK_BOOTTIME, &now);
	startup->token = token ? copy_text(token) : NULL;
	startup->uid = uid;
	startup->pid = (uint32_t)syscall(SYS_getpid);
	startup->boottime = (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
	find_name(startup->name);
	startup->board = map_board(startup->rundir, uid, true);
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
	if (fresh->board)
		sys_unmap(fresh->board, sizeof(*fresh->board));
	return startup;
}

const struct board *startup_board(enum board_role role, uint64_t generation)
{
	const struct startup *startup = startup_get();
	if (role == BOARD_OWN)
		return startup->board;
	// Read in this order, since whoever sets the first has tried to set the second.
	bool sought = atomic_load(&root_sought_at) == generation;
	const struct board *board = atomic_load(&root_board);
	if (board || sought || startup->uid == 0)
		return board;

	const struct board *fresh = map_board(startup->rundir, 0, false);
	if (fresh && !atomic_compare_exchange_strong(&root_board, &board, fresh))
		sys_unmap(fresh, sizeof(*fresh));
	atomic_store(&root_sought_at, generation);
	return atomic_load(&root_board);
}

/* After this, a process makes no system call for tracing until some rule changes. */
__attribute__((constructor(101))) static void startup_load(void)
{
	int saved = errno;
	const struct startup *startup = startup_get();
	if (startup->board) {
		startup_board(BOARD_ROOT, atomic_load(&startup->board->generation));
		thread_watch_forks();
	}
	errno = saved;
}
