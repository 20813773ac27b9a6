#include "runtime/libweft/startup.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/libweft/arena.h"
#include "runtime/libweft/thread.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

static const struct startup untraced;
static const struct startup *_Atomic published;
static const struct board *_Atomic root_board;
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
	put_text(put_text(whole + size - 1, "/"), path);
	return whole;
}

/* Takes the descriptor. NULL with errno on failure. */
static const struct board *map_board(int board_fd)
{
	scoped_sys_fd int fd = board_fd;
	errno = fd < 0 ? -fd : EPROTO;
	const struct board *board = fd < 0 ? NULL : sys_map(fd, sizeof(*board), PROT_READ);
	if (!board || load_relaxed(&board->version) <= LAYOUT_VERSION)
		return board;
	sys_unmap(board, sizeof(*board));
	return NULL;
}

/* The user's id outside a user namespace, if a recorder has passed it on and the folder is ours. */
static int open_own_folder(struct startup *startup, int run)
{
	const char *hint = startup->token ? strchr(startup->token, 'u') : NULL;
	uid_t outside = 0;
	for (const char *digit = hint ? hint + 1 : ""; *digit >= '0' && *digit <= '9'; digit++)
		outside = outside * 10 + (*digit - '0');
	int folder = hint && outside != startup->uid ?
			     rundir_open_folder(run, outside, startup->uid, false) :
			     -1;
	startup->named = folder < 0 ? startup->uid : outside;
	return folder < 0 ? rundir_open_folder(run, startup->uid, startup->uid, true) : folder;
}

static void map_own_files(struct startup *startup)
{
	scoped_sys_fd int run = rundir_open(startup->rundir, true);
	struct stat info;
	if (run < 0 || sys_stat(run, "", &info) < 0)
		return;
	startup->rundir_device = info.st_dev;
	startup->rundir_inode = info.st_ino;
	scoped_sys_fd int folder = open_own_folder(startup, run);
	scoped_sys_fd int tally =
		folder < 0 ? folder : rundir_open_tally(folder, O_RDWR | O_CREAT, startup->uid);
	if (tally < 0 || !(startup->tallies = sys_map(tally, TALLIES_SIZE, PROT_READ | PROT_WRITE)))
		return;

	// A mapping from a descriptor that was opened for writing could be made writable later.
	int board = rundir_open_board(folder, O_RDONLY, startup->uid);
	if (board == -ENOENT) {
		board = rundir_open_board(folder, O_RDWR | O_CREAT, startup->uid);
		sys_close(&board);
		board = rundir_open_board(folder, O_RDONLY, startup->uid);
	}
	startup->board = map_board(board);
}

int startup_open_rundir(const struct startup *startup)
{
	int run = rundir_open(startup->rundir, false);
	struct stat info;
	if (run >= 0 && sys_stat(run, "", &info) == 0 && info.st_dev == startup->rundir_device &&
	    info.st_ino == startup->rundir_inode)
		return run;
	sys_close(&run);
	return -ESTALE;
}

static const struct board *map_root_board(const struct startup *startup)
{
	scoped_sys_fd int run = startup_open_rundir(startup);
	scoped_sys_fd int folder = run < 0 ? run : rundir_open_folder(run, 0, 0, false);
	const struct board *board =
		map_board(folder < 0 ? folder : rundir_open_board(folder, O_RDONLY, 0));
	// Root may have posted what we cannot read. Its recorder will say so, and have us try
	// again.
	for (int slot = 0; !board && errno != ENOENT && slot < BOARD_SLOTS; slot++)
		add_relaxed(&startup->tallies->slots[BOARD_ROOT][slot].unsure, 1);
	return board;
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
	if (fresh->board)
		sys_unmap(fresh->board, sizeof(*fresh->board));
	if (fresh->tallies)
		sys_unmap(fresh->tallies, TALLIES_SIZE);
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
	if (board || sought || startup->named == 0)
		return board;

	const struct board *fresh = map_root_board(startup);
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
