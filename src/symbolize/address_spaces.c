#include "symbolize/address_spaces.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "ctf/sidecar/thread_names.h"
#include "runtime/shm/proc.h"
#include "symbolize/region_file.h"
#include "target/process.h"

/* The value in `aliases` for a process that was not found. Its low 31 bits, the pid, are 0. */
#define NOT_FOUND ((void *)((uintptr_t)INT32_MAX + 1))

/* Without these limits, an application could use up memory by reporting mappings. */
enum { REGIONS_MAX = 4096, REPORTED_MAX = 1 << 16 };
/* Beyond this many processes that the recorder cannot see, the idle ones count as ended. */
enum { UNSEEN_MAX = 4096 };

/* The regions of all the programs that have run under one pid. Later regions hide earlier ones. */
struct address_space {
	struct region *regions;
	size_t count;
	bool has_hidden; /* a region has been partly covered by a later one */
	bool is_whole;	 /* every region of its latest program is known */
	/* The process has no pid, and may be alive where the recorder cannot look. */
	bool is_unseen;
	bool is_active;	       /* the address space has been used since the last sweep */
	bool is_kept;	       /* the next sweep must keep the address space */
	uint64_t began;	       /* when its latest program began */
	uint64_t program;      /* the `began` that this program puts in its mapping entries */
	uint64_t ended;	       /* when it was found to be gone, or 0 */
	uint64_t maps_read_at; /* when /proc was last read for this program, or 0 */
	uint64_t alias;	       /* the process's key in `aliases` */
	uint32_t pid;
	char name[NAME_SIZE]; /* the name of its latest program, or empty */
};

static void region_destroy(struct region *region)
{
	free(region->file.path);
	map_destroy(&region->named, NULL);
}

static void space_destroy(void *pointer)
{
	struct address_space *space = pointer;
	for (size_t i = 0; i < space->count; i++)
		region_destroy(&space->regions[i]);
	free(space->regions);
	free(space);
}

void address_spaces_destroy(struct address_spaces *spaces)
{
	sideband_close(&spaces->sideband);
	map_destroy(&spaces->by_pid, space_destroy);
	map_destroy(&spaces->reported, space_destroy);
	map_destroy(&spaces->aliases, NULL);
	pid_index_destroy(&spaces->pid_index);
	map_destroy(&spaces->users, NULL);
	held_files_destroy(&spaces->held_files);
	objects_destroy(&spaces->objects);
}

static uint64_t read_clock(const struct address_spaces *spaces)
{
	return clock_ns(CLOCK_MONOTONIC) - spaces->clock_offset;
}

static struct address_space *get_or_add_space(struct map *by_pid, uint64_t key)
{
	struct address_space *space = map_get(by_pid, key);
	if (!space)
		map_put(by_pid, key, space = xcalloc(1, sizeof(*space)));
	return space;
}

static inline bool region_has(const struct region *region, uint64_t time, uint64_t address)
{
	return address >= region->file.start && address < region->file.end &&
	       time >= region->since && time < region->until;
}

static struct region *find_region(const struct address_space *space, uint64_t time,
				  uint64_t address)
{
	for (size_t i = space ? space->count : 0; i-- > 0;)
		if (region_has(&space->regions[i], time, address))
			return &space->regions[i];
	return NULL;
}

/* Adds a region with a copy of its path, and ends the regions that it covers entirely. */
static void add_region(struct address_space *space, struct region region)
{
	for (struct region *old = space->regions; old < space->regions + space->count; old++) {
		if (old->until == UINT64_MAX && old->file.start >= region.file.start &&
		    old->file.end <= region.file.end)
			old->until = region.since;
		else
			space->has_hidden |= old->until == UINT64_MAX &&
					     old->file.start < region.file.end &&
					     old->file.end > region.file.start;
	}
	region.file.path = xstrdup(region.file.path);
	region.until = UINT64_MAX;
	if (space->count < REGIONS_MAX)
		*array_push(space->regions, space->count) = region;
	else
		free(region.file.path);
}

/*
 * Adds a region that is only known to have existed at one moment. It is taken to have existed since
 * its program began, unless another region was at those addresses.
 */
static void add_sighting(struct address_space *space, struct region region)
{
	region.since = space->began;
	for (const struct region *old = space->regions; old < space->regions + space->count;
	     old++) {
		if (old->until != UINT64_MAX || old->file.start >= region.file.end ||
		    old->file.end <= region.file.start)
			continue;
		if (old->file.start == region.file.start && old->file.end >= region.file.end &&
		    strcmp(old->file.path, region.file.path) == 0 &&
		    (!old->file.inode || old->file.inode == region.file.inode))
			return;
		region.since = region.seen;
	}
	add_region(space, region);
}

/* Ends all the regions at `time`, as an exec or the reuse of a pid does. */
static void begin_program(struct address_space *space, uint64_t time)
{
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++)
		region->until = MIN(region->until, time);
	space->began = time;
	space->ended = space->maps_read_at = 0;
	space->is_whole = false;
}

static void take_sideband_record(struct address_spaces *spaces,
				 const struct sideband_record *record)
{
	if (record->kind == SIDEBAND_RECORD_LOST) {
		spaces->lost_until = read_clock(spaces);
		// Any process may have executed another program while records were lost.
		map_for_each (struct address_space, space, &spaces->by_pid)
			begin_program(space, record->time);
		return;
	}
	struct address_space *space = get_or_add_space(&spaces->by_pid, record->pid);
	space->pid = record->pid;
	if (record->kind == SIDEBAND_RECORD_MAPPED)
		add_region(space, (struct region){ { record->start, record->end, record->offset,
						     record->inode, record->path, false },
						   record->build_id,
						   REPORTED_BY_KERNEL,
						   record->time,
						   .since = record->time });
	else
		begin_program(space, record->time);
	const struct address_space *parent = record->kind == SIDEBAND_RECORD_FORKED &&
							     record->parent != record->pid ?
						     map_get(&spaces->by_pid, record->parent) :
						     NULL;
	if (parent || record->kind == SIDEBAND_RECORD_EXECUTED) {
		snprintf(space->name, sizeof(space->name), "%s",
			 parent ? parent->name : record->path);
		space->is_whole = record->time > spaces->lost_until &&
				  (!parent || parent->is_whole);
	}
	for (size_t i = 0; parent && i < parent->count; i++) {
		struct region region = parent->regions[i];
		region.named = (struct map){ 0 };
		region.since = record->time;
		if (region.until == UINT64_MAX)
			add_region(space, region);
	}
}

void address_spaces_read_sideband(struct address_spaces *spaces)
{
	spaces->sideband_read_at = read_clock(spaces);
	size_t count;
	scoped_free struct sideband_record *records = sideband_read(&spaces->sideband, &count);
	uint64_t lost_from = 0;
	for (size_t i = 0; i < count; i++) {
		spaces->revision++;
		lost_from = records[i].kind == SIDEBAND_RECORD_LOST ? records[i].time : lost_from;
		take_sideband_record(spaces, &records[i]);
		free(records[i].path);
	}
	if (!lost_from)
		return;
	// A program that began during the loss may have been replaced during it too.
	map_for_each (struct address_space, space, &spaces->by_pid)
		if (space->began > lost_from)
			begin_program(space, spaces->lost_until);
}

static uint64_t process_of(uint64_t writer)
{
	return writer_make(writer_pid(writer), 0, writer_pid_ns(writer));
}

static uint32_t reporter_number(struct address_spaces *spaces, uid_t reporter)
{
	if (reporter == REPORTED_BY_KERNEL)
		return 0;
	if (!map_get(&spaces->users, reporter))
		map_put(&spaces->users, reporter, (void *)(spaces->users.count + 1));
	return (uintptr_t)map_get(&spaces->users, reporter);
}

/* Returns a key for `reported`: the process's ids, with the user's number in place of the tid. */
static uint64_t reported_key(uint32_t reporter_number, uint64_t writer)
{
	return writer_make(writer_pid(writer), reporter_number, writer_pid_ns(writer));
}

static bool learn_alias(struct address_spaces *spaces, uint32_t pid)
{
	struct process process;
	if (!process_read(pid, &process) || process.tgid != pid)
		return false;
	struct address_space *space = get_or_add_space(&spaces->by_pid, pid);
	space->pid = pid;
	space->alias = writer_make(process.published.pid, 0, process.published.pid_ns);
	map_put(&spaces->aliases, space->alias, (void *)(uintptr_t)pid);
	return true;
}

/* Returns the pid of a writer's process, or 0 if finding it would take a search. */
static uint32_t known_pid(const struct address_spaces *spaces, uint64_t writer,
			  uint32_t machine_pid)
{
	if (writer_pid_ns(writer) == process_own_pid_ns())
		return writer_pid(writer);
	if (machine_pid && process_own_pid_ns() == INITIAL_PID_NS)
		return machine_pid;
	return (uintptr_t)map_get(&spaces->aliases, process_of(writer)) & INT32_MAX;
}

/*
 * Learns the alias of a writer's process. It also learns those of the other new processes in that
 * namespace, which may have ended by the time that their events are read.
 */
static void search_for_alias(struct address_spaces *spaces, uint64_t writer)
{
	pid_index_update(&spaces->pid_index);
	struct number_list added = pid_index_take_added(&spaces->pid_index, writer_pid_ns(writer));
	for (size_t i = 0; i < added.count; i++)
		learn_alias(spaces, added.items[i]);
	free(added.items);
	if (known_pid(spaces, writer, 0))
		return;
	uint32_t pid =
		pid_index_find(&spaces->pid_index, writer_pid_ns(writer), writer_pid(writer));
	if (pid)
		learn_alias(spaces, pid);
}

/* Returns the pid of a writer's process, searching for it if need be, or 0 if it is not found. */
static uint32_t find_pid(struct address_spaces *spaces, uint64_t writer, uint32_t machine_pid)
{
	uint32_t known = known_pid(spaces, writer, machine_pid);
	if (known || writer_pid_ns(writer) == process_own_pid_ns())
		return known;
	// A process that has ended is searched for only once.
	if (!map_get(&spaces->aliases, process_of(writer)) &&
	    spaces->aliases.count < REPORTED_MAX) {
		map_put(&spaces->aliases, process_of(writer), NOT_FOUND);
		search_for_alias(spaces, writer);
	}
	return known_pid(spaces, writer, 0);
}

static bool is_alive(uint32_t pid)
{
	return pid && (kill((pid_t)pid, 0) == 0 || errno == EPERM);
}

void address_spaces_add_reported(struct address_spaces *spaces, uid_t uid,
				 const struct mapping_entry *entry)
{
	// Only the kernel may name process 0, or the kernel's addresses.
	if (spaces->reported.count == REPORTED_MAX || !writer_pid(entry->writer) ||
	    (int64_t)entry->end < 0)
		return;
	spaces->revision++;
	struct address_space *space = get_or_add_space(
		&spaces->reported, reported_key(reporter_number(spaces, uid), entry->writer));
	if (space->program != entry->began) {
		begin_program(space, space->program ? entry->time : 0);
		// A new container can have the ids of one that has ended.
		space->alias = process_of(entry->writer);
		if (!is_alive(known_pid(spaces, entry->writer, 0)))
			map_take(&spaces->aliases, space->alias);
	}
	space->program = entry->began;
	space->pid = find_pid(spaces, entry->writer, 0);
	space->is_unseen = !space->pid && !process_would_be_seen(writer_pid_ns(entry->writer));
	space->is_active = true;
	scoped_free char *path = xstrndup(entry->path, sizeof(entry->path));
	struct region region = { { entry->start, entry->end, entry->offset, entry->inode, path,
				   false },
				 .reporter = uid,
				 .seen = entry->time };
	memcpy(region.build_id.bytes, entry->build_id,
	       region.build_id.size = MIN(entry->build_id_size, BUILD_ID_MAX));
	add_sighting(space, region);
}

static void read_proc_maps(struct address_spaces *spaces, uint32_t pid)
{
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(pid, &files));
	// If the process has executed another program meanwhile, these mappings are the new one's.
	address_spaces_read_sideband(spaces);
	struct address_space *space = get_or_add_space(&spaces->by_pid, pid);
	space->pid = pid;
	space->maps_read_at = spaces->sideband_read_at;
	space->is_whole |= files.count > 0;
	spaces->revision++;
	for (size_t i = 0; i < files.count; i++)
		add_sighting(space, (struct region){ files.items[i], .reporter = REPORTED_BY_KERNEL,
						     .seen = space->maps_read_at });
}

/* Opens the files that will be out of reach once the process has ended. */
static void open_transient_files(struct address_spaces *spaces, uint32_t pid)
{
	const struct address_space *space = map_get(&spaces->by_pid, pid);
	bool is_elsewhere = proc_namespace(pid, "mnt") != proc_namespace(0, "mnt");
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++)
		if (!region->is_opened && (is_elsewhere || region->file.is_deleted))
			region_open(region, spaces, pid);
}

static void add_ids(const char *path, struct number_list *ids)
{
	scoped_dir DIR *listing = dir_open(AT_FDCWD, path);
	for (uint32_t id; (id = dir_next_id(listing));)
		*array_push(ids->items, ids->count) = id;
}

struct error *address_spaces_follow(struct address_spaces *spaces, const struct number_list *pids,
				    uint32_t cpu_count, int poll_fd)
{
	struct number_list found = { 0 };
	for (size_t i = 0; pids && i < pids->count; i++) {
		scoped_free char *path = xasprintf("/proc/%u/task", pids->items[i]);
		add_ids(path, &found);
	}
	struct error *err =
		sideband_open(&spaces->sideband, pids ? &found : NULL, cpu_count, poll_fd);
	if (!pids)
		add_ids("/proc", &found);
	for (size_t i = 0; i < (pids ? pids : &found)->count; i++)
		read_proc_maps(spaces, (pids ? pids : &found)->items[i]);
	for (size_t i = 0; pids && i < pids->count; i++)
		open_transient_files(spaces, pids->items[i]);
	free(found.items);
	return err;
}

/* A loss in the sideband ends every region, and a process may be gone before the next snapshot. */
static void read_maps_after_loss(struct address_spaces *spaces)
{
	struct number_list pids = { 0 };
	map_for_each (struct address_space, space, &spaces->by_pid)
		if (!space->is_whole && !space->maps_read_at && !space->ended)
			*array_push(pids.items, pids.count) = space->pid;
	for (size_t i = 0; i < pids.count; i++)
		read_proc_maps(spaces, pids.items[i]);
	free(pids.items);
}

void address_spaces_hold_files(struct address_spaces *spaces)
{
	if (spaces->lost_until)
		read_maps_after_loss(spaces);
	const struct map *all[] = { &spaces->by_pid, &spaces->reported };
	for (size_t i = 0; i < COUNT_OF(all); i++)
		map_for_each (struct address_space, space, all[i])
			for (size_t j = 0; j < space->count; j++)
				if (!space->regions[j].is_held && !space->regions[j].is_opened)
					region_hold(&space->regions[j], spaces, space->pid);
}

static size_t count_droppable(const struct address_space *space)
{
	size_t count = 0;
	for (size_t i = 0; i < space->count; i++)
		count += space->regions[i].until != UINT64_MAX;
	return space->ended ? 1 : count;
}

size_t address_spaces_find_ended(struct address_spaces *spaces)
{
	const struct map *all[] = { &spaces->by_pid, &spaces->reported };
	size_t count = 0;
	for (size_t i = 0; i < COUNT_OF(all); i++) {
		map_for_each (struct address_space, space, all[i]) {
			bool lives = space->is_unseen ?
					     space->is_active || all[i]->count <= UNSEEN_MAX :
					     is_alive(space->pid);
			space->ended = lives ? 0 : space->ended ? space->ended : read_clock(spaces);
			space->is_active = false;
			count += count_droppable(space);
		}
	}
	return count;
}

static void keep_regions(struct address_space *space, uint64_t first, uint64_t last)
{
	if (!space)
		return;
	space->is_kept = true;
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++)
		region->is_kept |= region->since <= last && region->until > first;
}

void address_spaces_keep(struct address_spaces *spaces, uint64_t writer, uid_t reporter,
			 uint32_t machine_pid, uint64_t first, uint64_t last)
{
	keep_regions(map_get(&spaces->by_pid, known_pid(spaces, writer, machine_pid)), first, last);
	if (reporter != REPORTED_BY_KERNEL)
		keep_regions(map_get(&spaces->reported,
				     reported_key(reporter_number(spaces, reporter), writer)),
			     first, last);
}

static void sweep_regions(struct address_space *space, uint64_t horizon)
{
	size_t kept = 0;
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++) {
		if (region->until <= horizon && !region->is_kept) {
			region_destroy(region);
			continue;
		}
		region->is_kept = false;
		held_file_keep(region->held);
		space->regions[kept++] = *region;
	}
	space->count = kept;
}

static size_t sweep_spaces(struct address_spaces *spaces, struct map *by_pid, uint64_t horizon)
{
	struct map kept = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < by_pid->capacity; i++) {
		struct address_space *space = by_pid->entries[i].value;
		if (space && space->ended && space->ended <= horizon && !space->is_kept) {
			// Another process may have the alias by now.
			if (((uintptr_t)map_get(&spaces->aliases, space->alias) & INT32_MAX) ==
			    space->pid)
				map_take(&spaces->aliases, space->alias);
			space_destroy(space);
		} else if (space) {
			sweep_regions(space, horizon);
			space->is_kept = false;
			count += count_droppable(space);
			map_put(&kept, by_pid->entries[i].key, space);
		}
	}
	map_destroy(by_pid, NULL);
	*by_pid = kept;
	return count;
}

size_t address_spaces_sweep(struct address_spaces *spaces, uint64_t horizon)
{
	spaces->revision++;
	size_t count = sweep_spaces(spaces, &spaces->by_pid, horizon) +
		       sweep_spaces(spaces, &spaces->reported, horizon);
	held_files_sweep(&spaces->held_files);
	// The aliases that are still in use will be searched for again.
	if (spaces->aliases.count >= REPORTED_MAX)
		map_destroy(&spaces->aliases, NULL);
	return count;
}

void address_spaces_clear_names(struct address_spaces *spaces)
{
	spaces->revision++;
	const struct map *all[] = { &spaces->by_pid, &spaces->reported };
	for (size_t i = 0; i < COUNT_OF(all); i++)
		map_for_each (struct address_space, space, all[i])
			for (size_t j = 0; j < space->count; j++)
				map_destroy(&space->regions[j].named, NULL);
}

void address_spaces_list_objects(const struct address_spaces *spaces, struct map *objects)
{
	const struct map *all[] = { &spaces->by_pid, &spaces->reported };
	for (size_t i = 0; i < COUNT_OF(all); i++)
		map_for_each (struct address_space, space, all[i])
			for (size_t j = 0; j < space->count; j++)
				if (space->regions[j].object)
					map_put(objects, (uintptr_t)space->regions[j].object,
						objects);
}

struct address_space_view address_space_at(struct address_spaces *spaces, uint64_t writer,
					   uid_t reporter, uint32_t machine_pid, uint64_t time)
{
	if (time >= spaces->sideband_read_at)
		address_spaces_read_sideband(spaces);
	uint32_t pid = find_pid(spaces, writer, machine_pid);
	uint32_t number = reporter_number(spaces, reporter);
	struct address_space *reported =
		number ? map_get(&spaces->reported, reported_key(number, writer)) : NULL;
	if (reported)
		reported->is_active = true;
	return (struct address_space_view){ spaces,
					    writer,
					    time,
					    pid,
					    map_get(&spaces->by_pid, pid),
					    reported,
					    .reporter = reporter,
					    .reporter_number = number };
}

bool address_space_may_lack_regions(const struct address_space_view *view)
{
	const struct address_spaces *spaces = view->spaces;
	if (!spaces->sideband.ring_count || !view->observed)
		return true;
	return view->time < view->observed->began ? view->time <= spaces->lost_until :
						    !view->observed->is_whole;
}

bool address_spaces_process_name(struct address_spaces *spaces, uint64_t writer, uint64_t time,
				 char ret[NAME_SIZE])
{
	struct address_space_view view =
		address_space_at(spaces, writer, REPORTED_BY_KERNEL, 0, time);
	bool is_known = view.observed && *view.observed->name && view.observed->began <= time;
	scoped_free char *name = is_known ? xstrdup(view.observed->name) :
				 view.pid ? file_read_system("/proc/%u/comm", view.pid) :
					    NULL;
	if (name)
		snprintf(ret, NAME_SIZE, "%.*s", (int)strcspn(name, "\n"), name);
	return name;
}

static struct region *search(struct address_space_view *view, uint64_t address)
{
	bool is_followed = view->spaces->sideband.ring_count;
	struct address_space *space = is_followed ? view->observed : view->reported;
	struct region *region = find_region(space, view->time, address);
	if (!region)
		region = find_region(space = is_followed ? view->reported : view->observed,
				     view->time, address);
	if (!region && view->pid &&
	    (!view->observed ||
	     (view->time >= view->observed->began && view->observed->maps_read_at < view->time))) {
		read_proc_maps(view->spaces, view->pid);
		region = find_region(space = view->observed =
					     map_get(&view->spaces->by_pid, view->pid),
				     view->time, address);
	}
	view->latest = region && !space->has_hidden ? region : NULL;
	return region;
}

struct region *address_space_find_region(struct address_space_view *view, uint64_t address)
{
	struct region *region = view->latest && region_has(view->latest, view->time, address) ?
					view->latest :
					search(view, address);
	if (region && !region->is_opened)
		region_open(region, view->spaces, view->pid);
	return region;
}
