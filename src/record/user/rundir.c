#include "record/user/rundir.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "record/common/recovery_manifest.h"
#include "record/user/slot_lease.h"
#include "record/user/user_dir.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

enum { SCAN_ENTRIES = 512 };

struct rundir {
	struct recording *recording;
	const struct buffer_geometry *geometry;
	int run_fd;
	struct id_map ids;
	uid_t inner_uid; /* the user whose control page has the recorder's slot */
	int control_page_fd;
	struct control_page *page;
	struct sigbus_guard guard;
	struct slot_lease *lease; /* NULL once it has given up its slot */
	struct user_dir **user_dirs;
	size_t user_dir_count;
	struct map user_dirs_by_uid; /* the same, by their `inner_uid` */
	DIR *listing;
	bool is_published;
	uint32_t published_rules; /* the edition of the rules, or 0 for none, as in a pause */
	bool has_lost_control_page;
	struct number_list processes;
	uint64_t used_at;
};

static struct control_slot *rundir_slot(const struct rundir *rundir)
{
	return &rundir->page->slots[slot_lease_slot(rundir->lease)];
}

static int create_directory(const struct rundir *rundir, uid_t inner_uid)
{
	uid_t owner = id_map_outside(&rundir->ids, inner_uid);
	files_as_user(owner, rundir->run_fd);
	int fd = rundir_open_user_dir(rundir->run_fd, inner_uid, owner, true);
	files_as_self();
	return fd;
}

/* Root first moves aside whatever someone else has put in the place of a user's directory. */
static int make_directory(const struct rundir *rundir, uid_t inner_uid)
{
	int fd = create_directory(rundir, inner_uid);
	if (fd != -EPERM || geteuid() != 0)
		return fd;
	struct rundir_name name = rundir_user_dir_name(inner_uid);
	scoped_free char *aside =
		xasprintf("%s.squatter-%" PRIx64, name.text, rundir->recording->config.id);
	renameat(rundir->run_fd, name.text, rundir->run_fd, aside);
	return create_directory(rundir, inner_uid);
}

static struct error *open_control_page(struct rundir *rundir)
{
	uid_t owner = id_map_outside(&rundir->ids, rundir->inner_uid);
	struct rundir_name name = rundir_user_dir_name(rundir->inner_uid);
	scoped_fd int directory_fd = make_directory(rundir, rundir->inner_uid);
	files_as_user(owner, rundir->run_fd);
	int fd = rundir->control_page_fd =
		directory_fd < 0 ? directory_fd :
				   rundir_open_control_page(directory_fd, O_RDWR | O_CREAT, owner);
	files_as_self();
	if (fd == -EPERM)
		return error_new("'%s' or the control page in it belongs to another user, is a "
				 "link, or can be written by others",
				 name.text);
	if (fd < 0)
		return error_advise(error_os(-fd, "cannot create '%s/" RUNDIR_CONTROL_PAGE "'",
					     name.text),
				    "set " RUNDIR_VARIABLE " to another, for applications too");
	if (rundir->inner_uid == 0 &&
	    (fchmodat(directory_fd, ".", 0755, 0) < 0 || fchmod(fd, 0644) < 0))
		return error_os(errno, "cannot let other users read '%s'", name.text);

	rundir->page = sys_map(fd, sizeof(*rundir->page), PROT_READ | PROT_WRITE);
	if (!rundir->page)
		return error_os(errno, "cannot map '%s/" RUNDIR_CONTROL_PAGE "'", name.text);
	sigbus_guard_add(&rundir->guard, rundir->page, sizeof(*rundir->page));
	uint32_t version = 0;
	if (!atomic_compare_exchange_strong(&rundir->page->version, &version, LAYOUT_VERSION) &&
	    version != LAYOUT_VERSION)
		return error_new("'%s' was set up by a later version of weft", name.text);
	return NULL;
}

/*
 * Returns the entry for a user, which is added if it is new, or NULL if the user has no safe
 * directory.
 */
static struct user_dir *find_user_dir(struct rundir *rundir, uid_t inner_uid)
{
	struct user_dir *known = map_get(&rundir->user_dirs_by_uid, inner_uid);
	if (known)
		return known;
	uid_t uid = id_map_outside(&rundir->ids, inner_uid);
	scoped_fd int directory_fd = rundir_open_user_dir(rundir->run_fd, inner_uid, uid, false);
	if (directory_fd < 0)
		return NULL;
	struct user_dir *user_dir = xcalloc(1, sizeof(*user_dir));
	*user_dir = (struct user_dir){
		.recording = rundir->recording,
		.geometry = rundir->geometry,
		.run_fd = rundir->run_fd,
		.inner_uid = inner_uid,
		.uid = uid,
		.role = inner_uid == rundir->inner_uid ? CONTROL_PAGE_OWN : CONTROL_PAGE_ROOT,
		.slot = rundir->lease ? slot_lease_slot(rundir->lease) : NO_SLOT,
	};
	map_put(&rundir->user_dirs_by_uid, inner_uid, user_dir);
	return *array_push(rundir->user_dirs, rundir->user_dir_count) = user_dir;
}

static void check_control_page(struct rundir *rundir)
{
	struct stat info;
	if (rundir->has_lost_control_page ||
	    (fstat(rundir->control_page_fd, &info) == 0 && info.st_nlink && !rundir->guard.tripped))
		return;
	recording_report_gap(
		rundir->recording, &rundir->has_lost_control_page,
		error_new("the control page in the run directory was removed or truncated; "
			  "programs that start from now on are not traced"));
}

/*
 * Reads at most `entries` names of the run directory, going on from where it last stopped, since
 * anyone can fill the directory with names.
 */
static void find_users(struct rundir *rundir, size_t entries)
{
	find_user_dir(rundir, rundir->inner_uid);
	if (rundir->inner_uid == 0 && !rundir->listing)
		rundir->listing = dir_open(rundir->run_fd, ".");
	for (; rundir->listing && entries; entries--) {
		const struct dirent *entry = readdir(rundir->listing);
		const size_t prefix = strlen(RUNDIR_USER_DIR_PREFIX);
		if (!entry) {
			rewinddir(rundir->listing);
			break;
		}
		if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
		    strncmp(entry->d_name, RUNDIR_USER_DIR_PREFIX, prefix) == 0)
			find_user_dir(rundir, strtoul(entry->d_name + prefix, NULL, 10));
	}
}

static void scan_whole(struct rundir *rundir)
{
	if (rundir->listing)
		rewinddir(rundir->listing);
	find_users(rundir, SIZE_MAX);
	for (size_t i = 0; i < rundir->user_dir_count; i++)
		user_dir_scan(rundir->user_dirs[i], rundir->is_published);
}

void rundir_scan(struct rundir *rundir)
{
	find_users(rundir, SCAN_ENTRIES);
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < rundir->user_dir_count; i++)
		if (!user_dir_is_settled(rundir->user_dirs[i], now))
			user_dir_scan(rundir->user_dirs[i], rundir->is_published);
}

void rundir_remove_buffers(const struct rundir *rundir, uint64_t recorder_id)
{
	for (size_t i = 0; i < rundir->user_dir_count; i++)
		user_dir_remove_buffers(rundir->user_dirs[i], recorder_id);
}

static struct error *claim_slot(struct rundir *rundir)
{
	uint64_t dead[CONTROL_SLOTS];
	unsigned dead_count = control_page_free_dead_slots(rundir->page, dead);
	struct error *err = slot_lease_start(rundir->page, rundir->recording, &rundir->lease);
	if (err)
		return err;
	atomic_store(&rundir_slot(rundir)->owner_id, rundir->recording->config.id);
	// The join errors are read now, before any application can count one for this recorder.
	scan_whole(rundir);
	scoped_fd int directory_fd =
		rundir_open_user_dir(rundir->run_fd, rundir->inner_uid,
				     id_map_outside(&rundir->ids, rundir->inner_uid), false);
	for (unsigned i = 0; i < dead_count; i++) {
		if (manifest_exists(directory_fd, dead[i]))
			continue;
		rundir_remove_buffers(rundir, dead[i]);
		// The recorder may have died as it began to write its manifest.
		manifest_remove(dead[i]);
	}

	struct recorder_desc *descs = rundir->page->descs[slot_lease_slot(rundir->lease)];
	int result = rundir_allocate(rundir->control_page_fd, (char *)descs - (char *)rundir->page,
				     2 * sizeof(*descs));
	return result < 0 ? error_os(-result, "cannot publish the rules in the run directory") :
			    NULL;
}

struct error *rundir_create(struct recording *recording, const struct buffer_geometry *geometry,
			    int run_fd, const struct id_map *ids, struct rundir **ret)
{
	struct rundir *rundir = xcalloc(1, sizeof(*rundir));
	*rundir = (struct rundir){
		recording, geometry, run_fd, *ids, .inner_uid = geteuid(), .control_page_fd = -1
	};
	struct error *err = id_map_outside(ids, rundir->inner_uid) == ID_NONE ?
				    error_new("its user namespace has no id for root") :
				    open_control_page(rundir);
	if (!err)
		err = claim_slot(rundir);
	if (err)
		rundir_destroy(rundir);
	else
		*ret = rundir;
	return err;
}

/*
 * Erases the rules and gives up the slot. All users can read root's rules, but only while they
 * apply.
 */
static void leave_control_page(struct rundir *rundir)
{
	struct recorder_desc *descs =
		rundir->lease && rundir->is_published &&
				!load_relaxed(&rundir_slot(rundir)->recorder_id) ?
			rundir->page->descs[slot_lease_slot(rundir->lease)] :
			NULL;
	for (int i = 0; descs && i < 2; i++)
		memset(descs[i].rules, 0, sizeof(descs[i].rules));
	slot_lease_stop(take_ptr(&rundir->lease));
}

void rundir_destroy(struct rundir *rundir)
{
	rundir_remove_buffers(rundir, rundir->recording->config.id);
	leave_control_page(rundir);
	for (size_t i = 0; i < rundir->user_dir_count; i++) {
		user_dir_destroy(rundir->user_dirs[i]);
		free(rundir->user_dirs[i]);
	}
	free(rundir->user_dirs);
	map_destroy(&rundir->user_dirs_by_uid, NULL);
	free(rundir->processes.items);
	dir_close(&rundir->listing);
	sigbus_guard_remove(&rundir->guard);
	close_indirect(&rundir->control_page_fd);
	close(rundir->run_fd);
	free(rundir);
}

bool rundir_is_at(const struct rundir *rundir, int run_fd)
{
	return file_is_at(rundir->run_fd, run_fd, "");
}

void rundir_add_process(struct rundir *rundir, uint32_t pid)
{
	if (!number_list_has(&rundir->processes, pid))
		*array_push(rundir->processes.items, rundir->processes.count) = pid;
}

uint64_t rundir_time_unused(struct rundir *rundir, uint64_t now)
{
	struct number_list *processes = &rundir->processes;
	rundir->used_at = processes->count ? now : rundir->used_at;
	for (size_t i = processes->count; i-- > 0;)
		if (!process_tracker_has(rundir->recording->tracker, processes->items[i]))
			processes->items[i] = processes->items[--processes->count];
	return now - rundir->used_at;
}

struct error *rundir_prepare_user(struct rundir *rundir, uid_t uid)
{
	uid_t inner_uid = id_map_inside(&rundir->ids, uid);
	if (inner_uid == ID_NONE)
		return NULL;
	scoped_fd int directory_fd = make_directory(rundir, inner_uid);
	struct user_dir *user_dir = directory_fd < 0 ? NULL : find_user_dir(rundir, inner_uid);
	if (!user_dir)
		return error_os(directory_fd < 0 ? -directory_fd : EPERM, "cannot create '%s'",
				rundir_user_dir_name(inner_uid).text);
	struct error *err = user_dir_create_buffer(user_dir);
	user_dir_scan(user_dir, rundir->is_published);
	return err;
}

/* A control page that appears after the scan is new, so its applications have yet to bind. */
static void notify_applications(struct rundir *rundir)
{
	atomic_thread_fence(memory_order_seq_cst);
	scan_whole(rundir);
	for (size_t i = 0; i < rundir->user_dir_count; i++)
		user_dir_notify(rundir->user_dirs[i]);
}

void rundir_publish(struct rundir *rundir, const struct recorder_desc *desc)
{
	struct control_slot *slot = rundir_slot(rundir);
	uint32_t sequence = load_relaxed(&slot->sequence) + 1;
	// Pairs with the fence in desc_view_is_current(): who reads these bytes sees the last
	// sequence.
	atomic_thread_fence(memory_order_release);
	rundir->page->descs[slot_lease_slot(rundir->lease)][sequence % 2] = *desc;
	// These pair with the acquires in desc_view_read().
	store_release(&slot->sequence, sequence);
	store_release(&slot->recorder_id, desc->recorder_id);
	uint32_t rules = desc->rules_size ? desc->rules_revision : 0;
	bool has_new_rules = rules && rules != rundir->published_rules;
	rundir->is_published = true;
	rundir->published_rules = rules;
	notify_applications(rundir);
	// Any user can keep us waiting, so the wait is brief, and is only for new rules.
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
	for (size_t i = 0; has_new_rules && i < rundir->user_dir_count; i++)
		user_dir_await_watchers(rundir->user_dirs[i], deadline);
}

void rundir_report_failures(struct rundir *rundir)
{
	for (size_t i = 0; i < rundir->user_dir_count; i++)
		user_dir_read_join_errors(rundir->user_dirs[i]);
	check_control_page(rundir);
}

bool buffer_iterator_next(struct buffer_iterator *each)
{
	for (; each->rundir_index < each->rundir_count; each->rundir_index++) {
		const struct rundir *rundir = each->rundirs[each->rundir_index];
		for (; each->user_dir_index < rundir->user_dir_count; each->user_dir_index++) {
			const struct user_dir *user_dir = rundir->user_dirs[each->user_dir_index];
			if (each->reader_index < user_dir->reader_count) {
				each->reader = user_dir->readers[each->reader_index++];
				return true;
			}
			each->reader_index = 0;
		}
		each->user_dir_index = 0;
	}
	return false;
}

static void withdraw(struct rundir *rundir)
{
	// Pairs with the fence in map_buffer(): a buffer that our scan misses is removed there.
	if (rundir->lease)
		atomic_store(&rundir_slot(rundir)->recorder_id, 0);
	notify_applications(rundir);
}

void rundir_leave_slot(struct rundir *rundir)
{
	withdraw(rundir);
	for (size_t i = 0; i < rundir->user_dir_count; i++) {
		user_dir_read_join_errors(rundir->user_dirs[i]);
		rundir->user_dirs[i]->slot = NO_SLOT;
	}
	leave_control_page(rundir);
}

void rundir_close(struct rundir *rundir)
{
	withdraw(rundir);
	for (struct buffer_iterator each = { &rundir, .rundir_count = 1 };
	     buffer_iterator_next(&each);)
		buffer_reader_close(each.reader);
}

void rundir_finish(struct rundir *rundir, bool has_awaited_writers)
{
	for (struct buffer_iterator each = { &rundir, .rundir_count = 1 };
	     buffer_iterator_next(&each);)
		buffer_reader_finish(each.reader, has_awaited_writers);
	rundir_report_failures(rundir);
}
