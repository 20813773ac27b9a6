#include "record/user/user_dir.h"

#include <sys/param.h>

#include "record/user/transcode.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"
#include "target/id_map.h"

#define RELEASE_PERIOD (10 * NS_PER_S)

enum { RETRY_PAUSE_MAX = 64 };

static int open_folder(const struct tenant *tenant)
{
	return rundir_open_folder(tenant->run_fd, tenant->named, tenant->uid, false);
}

static struct tally *tenant_tally(const struct tenant *tenant)
{
	struct tallies *tallies = (struct tallies *)tenant->tallies.guard.start;
	return tallies && tenant->slot != NO_SLOT ? &tallies->slots[tenant->role][tenant->slot] :
						    NULL;
}

static ino_t inode_of(int fd)
{
	struct stat info;
	return fstat(fd, &info) == 0 ? info.st_ino : 0;
}

static void warn_once(struct tenant *tenant, struct error *warning)
{
	tenant->recording->has_gaps = true;
	if (tenant->has_warned)
		error_destroy(warning);
	else
		tenant->recording->warn(warning);
	tenant->has_warned = true;
}

void tenant_destroy(struct tenant *tenant)
{
	for (unsigned i = 0; i < tenant->inlet_count; i++)
		inlet_destroy(tenant->inlets[i]);
	guard_remove(&tenant->board.guard);
	guard_remove(&tenant->tallies.guard);
}

/* Takes the descriptor, and maps its file if that is a new one. */
static bool watch(struct watched *watched, int file_fd, size_t size)
{
	scoped_fd int fd = file_fd;
	if (fd < 0 || (watched->guard.start && inode_of(fd) == watched->inode))
		return false;
	void *memory = sys_map(fd, size, PROT_READ | PROT_WRITE);
	if (!memory)
		return false;
	guard_remove(&watched->guard);
	guard_add(&watched->guard, memory, size);
	watched->inode = inode_of(fd);
	return true;
}

static void find_board(struct tenant *tenant, int folder_fd, bool is_posted)
{
	watch(&tenant->board, rundir_open_board(folder_fd, O_RDWR, tenant->uid), SECTION_ALIGN);
	if (!watch(&tenant->tallies, rundir_open_tally(folder_fd, O_RDWR, tenant->uid),
		   TALLIES_SIZE))
		return;
	struct tally *tally = tenant_tally(tenant);
	if (!tally)
		return;
	tenant->no_buffer = is_posted ? 0 : load_relaxed(&tally->no_buffer);
	tenant->declined = is_posted ? 0 : load_relaxed(&tally->declined);
	tenant->unsure = is_posted ? 0 : load_relaxed(&tally->unsure);
}

/* Each logout can remove a user's buffers. It is paced, since each new one adds to the trace. */
static void release_removed_inlet(struct tenant *tenant)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	unsigned at = 0;
	while (at < tenant->inlet_count && !inlet_is_removed(tenant->inlets[at]))
		at++;
	if (at == tenant->inlet_count || now < tenant->released_at + RELEASE_PERIOD ||
	    !recording_drains(tenant->recording))
		return;
	tenant->released_at = now;
	warn_once(tenant, error_new("the buffers of user %u keep being removed; programs that "
				    "still use the oldest are no longer traced",
				    tenant->uid));
	inlet_close(tenant->inlets[at]);
	inlet_finish(tenant->inlets[at], false);
	inlet_destroy(tenant->inlets[at]);
	for (tenant->inlet_count--; at < tenant->inlet_count; at++) {
		tenant->inlets[at] = tenant->inlets[at + 1];
		tenant->inodes[at] = tenant->inodes[at + 1];
	}
}

static void find_buffer(struct tenant *tenant, int folder_fd, enum buffer_mode mode)
{
	struct recording *recording = tenant->recording;
	struct rundir_name name = rundir_buffer_name(recording->config.id, mode);
	size_t size;
	scoped_fd int fd = rundir_open_file(folder_fd, name.text, O_RDWR, tenant->uid, &size);
	struct buffer buffer;
	buffer_measure(&buffer, &recording->posting.geometry, mode);
	if (fd == -EMFILE || fd == -ENFILE)
		warn_once(tenant, error_os(-fd, "cannot open the buffers of user %u", tenant->uid));
	if (fd < 0 || size < buffer.size)
		return;
	ino_t inode = inode_of(fd);
	for (unsigned i = 0; i < tenant->inlet_count; i++)
		if (tenant->inodes[i] == inode)
			return;

	if (tenant->inlet_count == TENANT_INLETS_MAX)
		release_removed_inlet(tenant);
	struct error *err = tenant->inlet_count == TENANT_INLETS_MAX ?
				    error_new("user %u keeps replacing its buffers", tenant->uid) :
				    inlet_create(recording, take_fd(&fd), tenant->uid, mode,
						 &tenant->inlets[tenant->inlet_count]);
	if (err)
		warn_once(tenant, err);
	else
		tenant->inodes[tenant->inlet_count++] = inode;
}

void tenant_scan(struct tenant *tenant, bool is_posted)
{
	scoped_fd int folder_fd = open_folder(tenant);
	if (folder_fd < 0)
		return;
	find_board(tenant, folder_fd, is_posted);
	for (int mode = 0; mode < BUFFER_MODES; mode++)
		find_buffer(tenant, folder_fd, mode);
}

void tenant_notify(struct tenant *tenant)
{
	// Pairs with the load in bind_event(): who sees the new generation sees what is posted.
	struct board *board = (struct board *)tenant->board.guard.start;
	if (!board)
		return;
	tenant->generation = atomic_fetch_add(&board->generation, 1) + 1;
	sys_futex_wake(&board->generation);
}

static void await_watcher(struct watcher *watcher, uint32_t mark, uint64_t deadline)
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
		// One that dies wakes nobody.
		sys_futex_wait(&watcher->seen, seen, MIN(deadline - now, 5 * NS_PER_MS));
	}
}

void tenant_await(const struct tenant *tenant, uint64_t deadline)
{
	struct tallies *tallies = (struct tallies *)tenant->tallies.guard.start;
	for (size_t i = 0; tallies && tenant->generation && i < WATCHERS_MAX; i++)
		await_watcher(&tallies->watchers[i], watcher_mark(tenant->generation), deadline);
}

/* Whether a process of this user that does not know its own scope is likely to be in it. */
static bool may_be_in_scope(const struct tenant *tenant)
{
	enum scope_kind scope = tenant->recording->config.scope;
	return scope != SCOPE_COMMAND && (scope != SCOPE_PIDS || tenant->inlet_count);
}

void tenant_read_tally(struct tenant *tenant)
{
	struct recording *recording = tenant->recording;
	struct tally *tally = tenant_tally(tenant);
	if (!tally)
		return;
	if (counter_rise(&tenant->declined, load_relaxed(&tally->declined)))
		warn_once(tenant, error_new("an application of user %u has a libweft that does not "
					    "know this weft's layout, and is not traced",
					    tenant->uid));
	bool unsure = counter_rise(&tenant->unsure, load_relaxed(&tally->unsure)) &&
		      may_be_in_scope(tenant);
	if (unsure)
		warn_once(tenant, error_new("an application of user %u could not tell whether it "
					    "is in scope, and was not traced meanwhile; check its "
					    "limits and its sandbox",
					    tenant->uid));
	uint64_t lost = counter_rise(&tenant->no_buffer, load_relaxed(&tally->no_buffer));
	recording_lose(recording, tenant->uid, LOSS_NO_BUFFER, lost);
	if (!lost && !unsure)
		return;
	unsigned readings = ++tenant->lossy_readings;
	if (powerof2(readings) || readings % RETRY_PAUSE_MAX == 0)
		tenant_notify(tenant);
}

struct error *tenant_create_buffer(struct tenant *tenant)
{
	const struct posting *posting = &tenant->recording->posting;
	struct buffer buffer;
	buffer_measure(&buffer, &posting->geometry, BUFFER_RSEQ);
	struct rundir_name name = rundir_buffer_name(tenant->recording->config.id, BUFFER_RSEQ);
	scoped_fd int folder_fd = open_folder(tenant);
	if (folder_fd < 0)
		return NULL;
	files_as_user(tenant->uid, folder_fd);
	// An application that found no room for these two could not even count its losses.
	close_indirect(&(int){ rundir_open_tally(folder_fd, O_RDWR | O_CREAT, tenant->uid) });
	close_indirect(&(int){ rundir_open_board(folder_fd, O_RDWR | O_CREAT, tenant->uid) });
	scoped_fd int fd = sys_open(folder_fd, name.text, O_RDWR | O_CREAT | O_EXCL, 0600);
	files_as_self();
	if (fd == -EEXIST)
		return NULL;
	int result = fd < 0 ? fd : buffer_allocate(&buffer, &posting->geometry, fd);
	if (result == 0)
		return NULL;
	unlinkat(folder_fd, name.text, 0);
	return error_advise(error_os(-result, "cannot create buffers of %s for each CPU, %s in all",
				     size_format(buffer.ring_size).text,
				     size_format(buffer.size).text),
			    "lower --buffer-size, or set " RUNDIR_VARIABLE " to a roomier folder");
}

void tenant_remove_buffers(const struct tenant *tenant, uint64_t session)
{
	scoped_fd int folder_fd = open_folder(tenant);
	for (int mode = 0; folder_fd >= 0 && mode < BUFFER_MODES; mode++)
		unlinkat(folder_fd, rundir_buffer_name(session, mode).text, 0);
}
