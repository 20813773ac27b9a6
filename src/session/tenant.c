#include "session/tenant.h"

#include <sys/param.h>

#include "session/id_map.h"
#include "session/transcode.h"
#include "shm/rundir.h"
#include "shm/sys.h"

enum { RETRY_PAUSE_MAX = 64 };

static int open_folder(const struct tenant *tenant)
{
	return rundir_open_folder(tenant->run_fd, tenant->named, tenant->uid, false);
}

static struct tally *tenant_tally(const struct tenant *tenant)
{
	return &tenant->board->tallies[tenant->role][tenant->slot];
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
	guard_remove(&tenant->guard);
}

static void find_board(struct tenant *tenant, int folder_fd, bool is_posted)
{
	scoped_fd int fd = rundir_open_board(folder_fd, O_RDWR, tenant->uid);
	if (fd < 0 || (tenant->board && inode_of(fd) == tenant->board_inode))
		return;
	const size_t size = offsetof(struct board, postings);
	struct board *board = sys_map(fd, size, PROT_READ | PROT_WRITE);
	if (!board)
		return;

	tenant_read_tally(tenant);
	guard_remove(&tenant->guard);
	guard_add(&tenant->guard, board, size);
	tenant->board = board;
	tenant->board_inode = inode_of(fd);
	tenant->no_buffer = is_posted ? 0 : load_relaxed(&tenant_tally(tenant)->no_buffer);
	tenant->declined = is_posted ? 0 : load_relaxed(&tenant_tally(tenant)->declined);
}

static void find_buffer(struct tenant *tenant, int folder_fd, enum buffer_mode mode)
{
	struct recording *recording = tenant->recording;
	struct rundir_name name = rundir_buffer_name(recording->posting.session, mode);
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
	if (tenant->board)
		atomic_fetch_add(&tenant->board->generation, 1);
}

void tenant_read_tally(struct tenant *tenant)
{
	if (!tenant->board)
		return;
	struct recording *recording = tenant->recording;
	struct tally *tally = tenant_tally(tenant);
	if (counter_rise(&tenant->declined, load_relaxed(&tally->declined)))
		warn_once(tenant, error_new("an application of user %u has a libweft that does not "
					    "know "
					    "this weft's layout, and is not traced",
					    tenant->uid));
	uint64_t lost = counter_rise(&tenant->no_buffer, load_relaxed(&tally->no_buffer));
	if (!lost)
		return;
	output_lose(recording->output, tenant->uid, LOSS_NO_BUFFER, lost, recording->timebase.now);
	unsigned readings = ++tenant->lossy_readings;
	if (powerof2(readings) || readings % RETRY_PAUSE_MAX == 0)
		tenant_notify(tenant);
}

struct error *tenant_create_buffer(struct tenant *tenant)
{
	const struct posting *posting = &tenant->recording->posting;
	struct buffer buffer;
	buffer_measure(&buffer, &posting->geometry, BUFFER_RSEQ);
	struct rundir_name name = rundir_buffer_name(posting->session, BUFFER_RSEQ);
	scoped_fd int folder_fd = open_folder(tenant);
	if (folder_fd < 0)
		return NULL;
	files_as_user(tenant->uid, folder_fd);
	scoped_fd int fd = sys_open(folder_fd, name.text, O_RDWR | O_CREAT | O_EXCL, 0600);
	files_as_self();
	if (fd == -EEXIST)
		return NULL;
	int result = fd < 0 ? fd : buffer_allocate(&buffer, &posting->geometry, fd);
	if (result == 0)
		return NULL;
	unlinkat(folder_fd, name.text, 0);
	return error_advise(error_os(-result, "cannot create buffers of %s for each CPU",
				     size_format(buffer.ring_size).text),
			    "lower --buffer-size, or set " RUNDIR_VARIABLE " to a roomier folder");
}

void tenant_remove_buffers(const struct tenant *tenant, uint64_t session)
{
	scoped_fd int folder_fd = open_folder(tenant);
	for (int mode = 0; folder_fd >= 0 && mode < BUFFER_MODES; mode++)
		unlinkat(folder_fd, rundir_buffer_name(session, mode).text, 0);
}
