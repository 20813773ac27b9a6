#include "record/user/user_dir.h"

#include <sys/param.h>

#include "record/common/probe_table_file.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"
#include "target/id_map.h"

#define RELEASE_PERIOD (10 * NS_PER_S)
/* How long a directory that seems unchanged may go unscanned. A chmod, for one, does not show. */
#define SETTLED_PERIOD (400 * NS_PER_MS)

enum { RETRY_PAUSE_MAX = 64 };

static int open_directory(const struct user_dir *user_dir)
{
	return rundir_open_user_dir(user_dir->run_fd, user_dir->inner_uid, user_dir->uid, false);
}

static struct join_errors *user_dir_join_errors(const struct user_dir *user_dir)
{
	struct status_page *status_page = (struct status_page *)user_dir->status_page.guard.start;
	return status_page && user_dir->slot != NO_SLOT ?
		       &status_page->slots[user_dir->role][user_dir->slot] :
		       NULL;
}

static ino_t inode_of(int fd)
{
	struct stat info;
	return fstat(fd, &info) == 0 ? info.st_ino : 0;
}

static void warn_once(struct user_dir *user_dir, struct error *warning)
{
	recording_report_gap(user_dir->recording, &user_dir->has_warned, warning);
}

void user_dir_destroy(struct user_dir *user_dir)
{
	for (unsigned i = 0; i < user_dir->reader_count; i++)
		buffer_reader_destroy(user_dir->readers[i]);
	sigbus_guard_remove(&user_dir->page.guard);
	sigbus_guard_remove(&user_dir->status_page.guard);
}

/*
 * Maps the file at `file_fd` unless it is mapped already, and closes that. Returns whether it is
 * new.
 */
static bool map_if_new(struct guarded_file *file, int file_fd, size_t size)
{
	scoped_fd int fd = file_fd;
	if (fd < 0 || (file->guard.start && inode_of(fd) == file->inode))
		return false;
	void *memory = sys_map(fd, size, PROT_READ | PROT_WRITE);
	if (!memory)
		return false;
	sigbus_guard_remove(&file->guard);
	sigbus_guard_add(&file->guard, memory, size);
	file->inode = inode_of(fd);
	return true;
}

/* A file that exists but cannot be used yet may become usable without its directory changing. */
static int note_opening(struct user_dir *user_dir, int result)
{
	if (result < 0 && result != -ENOENT)
		user_dir->settled_until = 0;
	return result;
}

static void find_control_page(struct user_dir *user_dir, int directory_fd, bool is_published)
{
	int fd = rundir_open_control_page(directory_fd, O_RDWR, user_dir->uid);
	map_if_new(&user_dir->page, note_opening(user_dir, fd), SECTION_ALIGN);
	fd = rundir_open_status_page(directory_fd, O_RDWR, user_dir->uid);
	if (!map_if_new(&user_dir->status_page, note_opening(user_dir, fd), STATUS_PAGE_SIZE))
		return;
	struct join_errors *join_errors = user_dir_join_errors(user_dir);
	if (!join_errors)
		return;
	user_dir->no_buffer = is_published ? 0 : load_relaxed(&join_errors->no_buffer);
	user_dir->unknown_version = is_published ? 0 : load_relaxed(&join_errors->unknown_version);
	user_dir->unknown_scope = is_published ? 0 : load_relaxed(&join_errors->unknown_scope);
}

/*
 * Makes room for a new reader by destroying one whose file has been deleted, as each logout can do.
 * This is limited in rate, since each new reader adds streams to the trace.
 */
static void release_removed_buffer(struct user_dir *user_dir)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	unsigned at = 0;
	while (at < user_dir->reader_count && !buffer_reader_is_removed(user_dir->readers[at]))
		at++;
	if (at == user_dir->reader_count || now < user_dir->released_at + RELEASE_PERIOD ||
	    !recording_drains(user_dir->recording))
		return;
	user_dir->released_at = now;
	warn_once(user_dir, error_new("the buffers of user %u keep being removed; programs that "
				      "still use the oldest are no longer traced",
				      user_dir->uid));
	buffer_reader_close(user_dir->readers[at]);
	buffer_reader_finish(user_dir->readers[at], false);
	buffer_reader_destroy(user_dir->readers[at]);
	for (user_dir->reader_count--; at < user_dir->reader_count; at++) {
		user_dir->readers[at] = user_dir->readers[at + 1];
		user_dir->inodes[at] = user_dir->inodes[at + 1];
	}
}

static void find_buffer(struct user_dir *user_dir, int directory_fd, enum buffer_mode mode)
{
	struct recording *recording = user_dir->recording;
	struct rundir_name name = rundir_buffer_name(recording->config.id, mode);
	size_t size;
	scoped_fd int fd = rundir_open_file(directory_fd, name.text, O_RDWR, user_dir->uid, &size);
	struct buffer buffer;
	buffer_measure(&buffer, user_dir->geometry, mode);
	if (fd == -EMFILE || fd == -ENFILE)
		warn_once(user_dir,
			  error_os(-fd, "cannot open the buffers of user %u", user_dir->uid));
	if (note_opening(user_dir, fd >= 0 && size < buffer.size ? -EAGAIN : fd) < 0)
		return;
	ino_t inode = inode_of(fd);
	for (unsigned i = 0; i < user_dir->reader_count; i++)
		if (user_dir->inodes[i] == inode)
			return;

	if (user_dir->reader_count == USER_DIR_READERS_MAX)
		release_removed_buffer(user_dir);
	struct error *err =
		user_dir->reader_count == USER_DIR_READERS_MAX ?
			error_new("user %u keeps replacing its buffers", user_dir->uid) :
			buffer_reader_create(recording, user_dir->geometry, take_fd(&fd),
					     user_dir->uid, mode,
					     &user_dir->readers[user_dir->reader_count]);
	if (err)
		warn_once(user_dir, err);
	else
		user_dir->inodes[user_dir->reader_count++] = inode;
}

static uint64_t change_time(const struct stat *info)
{
	return info->st_ctim.tv_sec * NS_PER_S + info->st_ctim.tv_nsec;
}

void user_dir_scan(struct user_dir *user_dir, bool is_published)
{
	user_dir->settled_until = 0;
	scoped_fd int directory_fd = open_directory(user_dir);
	if (directory_fd < 0)
		return;
	// A file system stamps changes by a coarse clock, so a further change in its present tick
	// could get the same time.
	uint64_t tick = clock_ns(CLOCK_REALTIME_COARSE);
	struct stat info;
	if (fstat(directory_fd, &info) == 0 && change_time(&info) < tick) {
		user_dir->changed_at = change_time(&info);
		user_dir->settled_until = clock_ns(CLOCK_MONOTONIC) + SETTLED_PERIOD;
	}
	find_control_page(user_dir, directory_fd, is_published);
	for (int mode = 0; mode < BUFFER_MODES; mode++)
		find_buffer(user_dir, directory_fd, mode);
}

bool user_dir_is_settled(const struct user_dir *user_dir, uint64_t now)
{
	struct stat info;
	return now < user_dir->settled_until &&
	       fstatat(user_dir->run_fd, rundir_user_dir_name(user_dir->inner_uid).text, &info,
		       AT_SYMLINK_NOFOLLOW) == 0 &&
	       change_time(&info) == user_dir->changed_at;
}

void user_dir_notify(struct user_dir *user_dir)
{
	// Pairs with the load in bind_event(): who sees the new generation sees what is published.
	struct control_page *page = (struct control_page *)user_dir->page.guard.start;
	if (!page)
		return;
	user_dir->generation = atomic_fetch_add(&page->generation, 1) + 1;
	sys_futex_wake(&page->generation);
}

static void await_watcher(struct rule_watcher *watcher, uint32_t mark, uint64_t deadline)
{
	// Pairs with the store in weft_compat_follow().
	for (uint32_t seen; (atomic_load(&watcher->thread) & FUTEX_TID_MASK) &&
			    (seen = atomic_load(&watcher->seen)) && (int32_t)(seen - mark) < 0;) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);
		if (now >= deadline) {
			// A process that is stopped holds up only the first change.
			atomic_compare_exchange_strong(&watcher->seen, &seen, 0);
			return;
		}
		// A watcher that dies wakes nobody, so each wait is short.
		sys_futex_wait(&watcher->seen, seen, MIN(deadline - now, 5 * NS_PER_MS));
	}
}

void user_dir_await_watchers(const struct user_dir *user_dir, uint64_t deadline)
{
	struct status_page *status_page = (struct status_page *)user_dir->status_page.guard.start;
	for (size_t i = 0; status_page && user_dir->generation && i < WATCHERS_MAX; i++)
		await_watcher(&status_page->watchers[i], watcher_mark(user_dir->generation),
			      deadline);
}

/* Whether a process of this user that does not know its own scope is likely to be in it. */
static bool may_be_in_scope(const struct user_dir *user_dir)
{
	enum scope_kind scope = user_dir->recording->config.scope;
	return scope != SCOPE_COMMAND && (scope != SCOPE_PIDS || user_dir->reader_count);
}

void user_dir_read_join_errors(struct user_dir *user_dir)
{
	struct recording *recording = user_dir->recording;
	struct join_errors *join_errors = user_dir_join_errors(user_dir);
	if (!join_errors)
		return;
	if (counter_rise(&user_dir->unknown_version, load_relaxed(&join_errors->unknown_version)))
		warn_once(user_dir, error_new("an application of user %u has a libweft that does "
					      "not know this weft's layout, and is not traced",
					      user_dir->uid));
	bool unknown_scope =
		counter_rise(&user_dir->unknown_scope, load_relaxed(&join_errors->unknown_scope)) &&
		may_be_in_scope(user_dir);
	if (unknown_scope)
		warn_once(
			user_dir,
			error_new(
				"an application of user %u could not tell whether it is in scope, "
				"and was not traced meanwhile; check its limits and its sandbox",
				user_dir->uid));
	uint64_t lost = counter_rise(&user_dir->no_buffer, load_relaxed(&join_errors->no_buffer));
	recording_lose(recording, user_dir->uid, LOSS_NO_BUFFER, lost);
	if (!lost && !unknown_scope)
		return;
	unsigned readings = ++user_dir->failure_count;
	if (powerof2(readings) || readings % RETRY_PAUSE_MAX == 0)
		user_dir_notify(user_dir);
}

struct error *user_dir_create_buffer(struct user_dir *user_dir)
{
	struct buffer buffer;
	buffer_measure(&buffer, user_dir->geometry, BUFFER_RSEQ);
	struct rundir_name name = rundir_buffer_name(user_dir->recording->config.id, BUFFER_RSEQ);
	scoped_fd int directory_fd = open_directory(user_dir);
	if (directory_fd < 0)
		return NULL;
	files_as_user(user_dir->uid, directory_fd);
	// An application that found no room for these two pages could not even count its losses.
	close_indirect(
		&(int){ rundir_open_status_page(directory_fd, O_RDWR | O_CREAT, user_dir->uid) });
	close_indirect(
		&(int){ rundir_open_control_page(directory_fd, O_RDWR | O_CREAT, user_dir->uid) });
	scoped_fd int fd = sys_open(directory_fd, name.text, O_RDWR | O_CREAT | O_EXCL, 0600);
	files_as_self();
	if (fd == -EEXIST)
		return NULL;
	int result = fd < 0 ? fd : buffer_allocate(&buffer, user_dir->geometry, fd);
	if (result == 0)
		return NULL;
	unlinkat(directory_fd, name.text, 0);
	return error_advise(
		error_os(-result, "cannot create buffers of %s for each CPU, %s in all",
			 size_format(buffer.ring_size).text, size_format(buffer.size).text),
		"lower --buffer-size, or set " RUNDIR_VARIABLE " to a directory with more space");
}

void user_dir_remove_buffers(const struct user_dir *user_dir, uint64_t recorder_id)
{
	scoped_fd int directory_fd = open_directory(user_dir);
	for (int mode = 0; directory_fd >= 0 && mode < BUFFER_MODES; mode++)
		unlinkat(directory_fd, rundir_buffer_name(recorder_id, mode).text, 0);
	probe_table_file_remove(directory_fd, recorder_id);
}
