#include "record/user/rundir.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "record/common/recovery_manifest.h"
#include "record/user/slot_lease.h"
#include "record/user/user_dir.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"
#include "target/process_tracker.h"

enum { SCAN_ENTRIES = 512 };

struct venue {
	struct recording *recording;
	int run_fd;
	struct id_map ids;
	uid_t named; /* whose board it is */
	int board_fd;
	struct board *board;
	struct guard guard;
	struct keeper *keeper; /* NULL once it has given up its slot */
	struct tenant **tenants;
	size_t tenant_count;
	DIR *listing;
	bool is_posted;
	uint32_t posted_rules; /* their edition, or 0 for none, as in a pause */
	bool has_lost_board;
	struct numbers processes;
	uint64_t used_at;
};

static struct board_slot *venue_slot(const struct venue *venue)
{
	return &venue->board->slots[keeper_slot(venue->keeper)];
}

static int create_folder(const struct venue *venue, uid_t named)
{
	uid_t owner = id_map_outside(&venue->ids, named);
	files_as_user(owner, venue->run_fd);
	int fd = rundir_open_folder(venue->run_fd, named, owner, true);
	files_as_self();
	return fd;
}

/* Root first moves aside whatever someone else has put in the place of a user's folder. */
static int make_folder(const struct venue *venue, uid_t named)
{
	int fd = create_folder(venue, named);
	if (fd != -EPERM || geteuid() != 0)
		return fd;
	struct rundir_name name = rundir_folder_name(named);
	scoped_free char *aside =
		xasprintf("%s.squatter-%" PRIx64, name.text, venue->recording->config.id);
	renameat(venue->run_fd, name.text, venue->run_fd, aside);
	return create_folder(venue, named);
}

static struct error *open_board(struct venue *venue)
{
	uid_t owner = id_map_outside(&venue->ids, venue->named);
	struct rundir_name name = rundir_folder_name(venue->named);
	scoped_fd int folder_fd = make_folder(venue, venue->named);
	files_as_user(owner, venue->run_fd);
	int fd = venue->board_fd =
		folder_fd < 0 ? folder_fd : rundir_open_board(folder_fd, O_RDWR | O_CREAT, owner);
	files_as_self();
	if (fd == -EPERM)
		return error_new("'%s' or its board belongs to another user, is a link, or can be "
				 "written by others",
				 name.text);
	if (fd < 0)
		return error_advise(error_os(-fd, "cannot create '%s/" RUNDIR_BOARD "'", name.text),
				    "set " RUNDIR_VARIABLE " to another, for applications too");
	if (venue->named == 0 && (fchmodat(folder_fd, ".", 0755, 0) < 0 || fchmod(fd, 0644) < 0))
		return error_os(errno, "cannot let other users read '%s'", name.text);

	venue->board = sys_map(fd, sizeof(*venue->board), PROT_READ | PROT_WRITE);
	if (!venue->board)
		return error_os(errno, "cannot map '%s/" RUNDIR_BOARD "'", name.text);
	guard_add(&venue->guard, venue->board, sizeof(*venue->board));
	uint32_t version = 0;
	if (!atomic_compare_exchange_strong(&venue->board->version, &version, LAYOUT_VERSION) &&
	    version != LAYOUT_VERSION)
		return error_new("'%s' was set up by a later weft", name.text);
	return NULL;
}

/* NULL unless the user has a sound folder. */
static struct tenant *find_tenant(struct venue *venue, uid_t named)
{
	for (size_t i = 0; i < venue->tenant_count; i++)
		if (venue->tenants[i]->named == named)
			return venue->tenants[i];
	uid_t uid = id_map_outside(&venue->ids, named);
	scoped_fd int folder_fd = rundir_open_folder(venue->run_fd, named, uid, false);
	if (folder_fd < 0)
		return NULL;
	struct tenant *tenant = xcalloc(1, sizeof(*tenant));
	*tenant = (struct tenant){
		.recording = venue->recording,
		.run_fd = venue->run_fd,
		.named = named,
		.uid = uid,
		.role = named == venue->named ? BOARD_OWN : BOARD_ROOT,
		.slot = venue->keeper ? keeper_slot(venue->keeper) : NO_SLOT,
	};
	return *array_push(venue->tenants, venue->tenant_count) = tenant;
}

static void check_board(struct venue *venue)
{
	struct stat info;
	if (venue->has_lost_board ||
	    (fstat(venue->board_fd, &info) == 0 && info.st_nlink && !venue->guard.tripped))
		return;
	venue->has_lost_board = venue->recording->has_gaps = true;
	venue->recording->warn(error_new("the board in the run folder was removed or truncated; "
					 "programs that start from now on are not traced"));
}

/* Goes on from where it last stopped, since anyone can fill the run folder with names. */
static void scan(struct venue *venue, size_t entries)
{
	find_tenant(venue, venue->named);
	if (venue->named == 0 && !venue->listing)
		venue->listing = folder_open(venue->run_fd, ".");
	for (; venue->listing && entries; entries--) {
		const struct dirent *entry = readdir(venue->listing);
		const size_t prefix = strlen(RUNDIR_FOLDER_PREFIX);
		if (!entry) {
			rewinddir(venue->listing);
			break;
		}
		if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
		    strncmp(entry->d_name, RUNDIR_FOLDER_PREFIX, prefix) == 0)
			find_tenant(venue, strtoul(entry->d_name + prefix, NULL, 10));
	}
	for (size_t i = 0; i < venue->tenant_count; i++)
		tenant_scan(venue->tenants[i], venue->is_posted);
}

static void scan_whole(struct venue *venue)
{
	if (venue->listing)
		rewinddir(venue->listing);
	scan(venue, SIZE_MAX);
}

void venue_scan(struct venue *venue)
{
	scan(venue, SCAN_ENTRIES);
}

void venue_remove_buffers(const struct venue *venue, uint64_t session)
{
	for (size_t i = 0; i < venue->tenant_count; i++)
		tenant_remove_buffers(venue->tenants[i], session);
}

static struct error *claim_slot(struct venue *venue)
{
	uint64_t dead[BOARD_SLOTS];
	unsigned dead_count = board_free_dead_slots(venue->board, dead);
	struct error *err =
		keeper_start(venue->board, venue->recording->doorbell_fd, &venue->keeper);
	if (err)
		return err;
	atomic_store(&venue_slot(venue)->holder, venue->recording->config.id);
	// The tallies are read now, before any application can count for this session.
	scan_whole(venue);
	scoped_fd int folder_fd = rundir_open_folder(
		venue->run_fd, venue->named, id_map_outside(&venue->ids, venue->named), false);
	for (unsigned i = 0; i < dead_count; i++) {
		if (will_exists(folder_fd, dead[i]))
			continue;
		venue_remove_buffers(venue, dead[i]);
		// It may have died as it began to write one.
		will_remove(dead[i]);
	}

	struct posting *postings = venue->board->postings[keeper_slot(venue->keeper)];
	int result = rundir_allocate(venue->board_fd, (char *)postings - (char *)venue->board,
				     2 * sizeof(*postings));
	return result < 0 ? error_os(-result, "cannot post the rules") : NULL;
}

struct error *venue_create(struct recording *recording, int run_fd, const struct id_map *ids,
			   struct venue **ret)
{
	struct venue *venue = xcalloc(1, sizeof(*venue));
	*venue = (struct venue){ recording, run_fd, *ids, .named = geteuid(), .board_fd = -1 };
	struct error *err = id_map_outside(ids, venue->named) == ID_NONE ?
				    error_new("its user namespace has no root") :
				    open_board(venue);
	if (!err)
		err = claim_slot(venue);
	if (err)
		venue_destroy(venue);
	else
		*ret = venue;
	return err;
}

/* Root's rules are for all to read, but only for as long as they apply. */
static void leave_board(struct venue *venue)
{
	struct posting *postings = venue->keeper && venue->is_posted &&
						   !load_relaxed(&venue_slot(venue)->session) ?
					   venue->board->postings[keeper_slot(venue->keeper)] :
					   NULL;
	for (int i = 0; postings && i < 2; i++)
		memset(postings[i].rules, 0, sizeof(postings[i].rules));
	keeper_stop(take_ptr(&venue->keeper));
}

void venue_destroy(struct venue *venue)
{
	venue_remove_buffers(venue, venue->recording->config.id);
	leave_board(venue);
	for (size_t i = 0; i < venue->tenant_count; i++) {
		tenant_destroy(venue->tenants[i]);
		free(venue->tenants[i]);
	}
	free(venue->tenants);
	free(venue->processes.items);
	folder_close(&venue->listing);
	guard_remove(&venue->guard);
	close_indirect(&venue->board_fd);
	close(venue->run_fd);
	free(venue);
}

bool venue_is_at(const struct venue *venue, int run_fd)
{
	return file_is_at(venue->run_fd, run_fd, "");
}

void venue_add_process(struct venue *venue, uint32_t pid)
{
	if (!numbers_have(&venue->processes, pid))
		*array_push(venue->processes.items, venue->processes.count) = pid;
}

uint64_t venue_time_unused(struct venue *venue, const struct census *census, uint64_t now)
{
	struct numbers *processes = &venue->processes;
	venue->used_at = processes->count ? now : venue->used_at;
	for (size_t i = processes->count; i-- > 0;)
		if (!census_has(census, processes->items[i]))
			processes->items[i] = processes->items[--processes->count];
	return now - venue->used_at;
}

struct error *venue_prepare_user(struct venue *venue, uid_t uid)
{
	uid_t named = id_map_inside(&venue->ids, uid);
	if (named == ID_NONE)
		return NULL;
	scoped_fd int folder_fd = make_folder(venue, named);
	struct tenant *tenant = folder_fd < 0 ? NULL : find_tenant(venue, named);
	if (!tenant)
		return error_os(folder_fd < 0 ? -folder_fd : EPERM, "cannot create '%s'",
				rundir_folder_name(named).text);
	struct error *err = tenant_create_buffer(tenant);
	tenant_scan(tenant, venue->is_posted);
	return err;
}

/* A board that appears after the scan is new, so its applications have yet to bind. */
static void notify_all(struct venue *venue)
{
	atomic_thread_fence(memory_order_seq_cst);
	scan_whole(venue);
	for (size_t i = 0; i < venue->tenant_count; i++)
		tenant_notify(venue->tenants[i]);
}

void venue_post(struct venue *venue)
{
	struct board_slot *slot = venue_slot(venue);
	const struct posting *posting = &venue->recording->posting;
	uint32_t sequence = load_relaxed(&slot->sequence) + 1;
	// Pairs with the fence in offer_stands(): who reads these bytes sees the last sequence.
	atomic_thread_fence(memory_order_release);
	venue->board->postings[keeper_slot(venue->keeper)][sequence % 2] = *posting;
	// These pair with the acquires in offer_read().
	store_release(&slot->sequence, sequence);
	store_release(&slot->session, posting->session);
	uint32_t rules = posting->rules_size ? posting->rules_edition : 0;
	bool has_new_rules = rules && rules != venue->posted_rules;
	venue->is_posted = true;
	venue->posted_rules = rules;
	notify_all(venue);
	// Any user can keep us waiting, so it is brief, and not for each new process in the scope.
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
	for (size_t i = 0; has_new_rules && i < venue->tenant_count; i++)
		tenant_await(venue->tenants[i], deadline);
}

void venue_drain(struct venue *venue, struct drain *drain)
{
	for (size_t i = 0; i < venue->tenant_count; i++) {
		struct tenant *tenant = venue->tenants[i];
		for (unsigned j = 0; j < tenant->inlet_count; j++)
			inlet_drain(tenant->inlets[j], drain);
		if (drain->is_thorough)
			tenant_read_tally(tenant);
	}
	if (drain->is_thorough)
		check_board(venue);
}

void venue_visit_inlets(struct venue *venue, void (*visit)(struct inlet *inlet, void *argument),
			void *argument)
{
	for (size_t i = 0; i < venue->tenant_count; i++)
		for (unsigned j = 0; j < venue->tenants[i]->inlet_count; j++)
			visit(venue->tenants[i]->inlets[j], argument);
}

static void withdraw(struct venue *venue)
{
	// Pairs with the fence in map_buffer(): a buffer that our scan misses is removed there.
	if (venue->keeper)
		atomic_store(&venue_slot(venue)->session, 0);
	notify_all(venue);
}

void venue_leave_slot(struct venue *venue)
{
	withdraw(venue);
	for (size_t i = 0; i < venue->tenant_count; i++) {
		tenant_read_tally(venue->tenants[i]);
		venue->tenants[i]->slot = NO_SLOT;
	}
	leave_board(venue);
}

void venue_close(struct venue *venue)
{
	withdraw(venue);
	for (size_t i = 0; i < venue->tenant_count; i++)
		for (unsigned j = 0; j < venue->tenants[i]->inlet_count; j++)
			inlet_close(venue->tenants[i]->inlets[j]);
}

void venue_finish(struct venue *venue, bool cpus_visited)
{
	for (size_t i = 0; i < venue->tenant_count; i++) {
		struct tenant *tenant = venue->tenants[i];
		for (unsigned j = 0; j < tenant->inlet_count; j++)
			inlet_finish(tenant->inlets[j], cpus_visited);
		tenant_read_tally(tenant);
	}
	check_board(venue);
}
