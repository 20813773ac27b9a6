#include "symbolize/address_spaces.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "ctf/sidecar/thread_names.h"
#include "runtime/shm/proc.h"
#include "symbolize/region_file.h"
#include "target/process.h"

/* Among the aliases, a process that was looked for in vain. Its low bits are 0. */
#define NOT_FOUND ((void *)((uintptr_t)INT32_MAX + 1))

/* An application could otherwise log without end. */
enum { REGIONS_MAX = 4096, TOLD_MAX = 1 << 16 };
/* Beyond this many processes that the recorder cannot see, the idle ones count as ended. */
enum { UNSEEN_MAX = 4096 };

/* What a process id has stood for. Later regions hide earlier ones. */
struct space {
	struct region *regions;
	size_t count;
	bool has_hidden;
	bool is_whole;	  /* the sideband has told of every region of its latest program */
	bool is_unseen;	  /* it has no pid, and may be alive where the recorder cannot look */
	bool is_active;	  /* since the last sweep */
	bool is_kept;	  /* by the next sweep */
	uint64_t began;	  /* its latest program */
	uint64_t program; /* what that one calls itself */
	uint64_t ended;	  /* when it was found to be gone, or 0 */
	uint64_t looked;
	uint64_t alias;
	uint32_t pid;
	char name[NAME_SIZE]; /* or empty */
};

static void region_destroy(struct region *region)
{
	free(region->file.path);
	map_destroy(&region->named, NULL);
}

static void space_destroy(void *pointer)
{
	struct space *space = pointer;
	for (size_t i = 0; i < space->count; i++)
		region_destroy(&space->regions[i]);
	free(space->regions);
	free(space);
}

void atlas_destroy(struct atlas *atlas)
{
	sideband_close(&atlas->sideband);
	map_destroy(&atlas->spaces, space_destroy);
	map_destroy(&atlas->told, space_destroy);
	map_destroy(&atlas->aliases, NULL);
	map_destroy(&atlas->users, NULL);
	held_files_destroy(&atlas->held_files);
	objects_destroy(&atlas->objects);
}

static uint64_t now_in(const struct atlas *atlas)
{
	return clock_ns(CLOCK_MONOTONIC) - atlas->clock_offset;
}

static struct space *space_in(struct map *spaces, uint64_t key)
{
	struct space *space = map_get(spaces, key);
	if (!space)
		map_put(spaces, key, space = xcalloc(1, sizeof(*space)));
	return space;
}

static inline bool region_has(const struct region *region, uint64_t time, uint64_t address)
{
	return address >= region->file.start && address < region->file.end &&
	       time >= region->since && time < region->until;
}

static struct region *find_region(const struct space *space, uint64_t time, uint64_t address)
{
	for (size_t i = space ? space->count : 0; i-- > 0;)
		if (region_has(&space->regions[i], time, address))
			return &space->regions[i];
	return NULL;
}

/* It borrows the path, and ends the regions that it covers. */
static void add_region(struct space *space, struct region region)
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

/* One that was there at some moment is taken to have been since the program began, unless another
 * was. */
static void add_sighting(struct space *space, struct region region)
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

static void begin_anew(struct space *space, uint64_t time)
{
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++)
		region->until = MIN(region->until, time);
	space->began = time;
	space->ended = space->looked = 0;
	space->is_whole = false;
}

static void take_tiding(struct atlas *atlas, const struct tiding *tiding)
{
	if (tiding->kind == TIDING_LOST) {
		atlas->lost_until = now_in(atlas);
		// Any of them may have executed another program.
		map_for_each (struct space, space, &atlas->spaces)
			begin_anew(space, tiding->time);
		return;
	}
	struct space *space = space_in(&atlas->spaces, tiding->pid);
	space->pid = tiding->pid;
	if (tiding->kind == TIDING_MAPPED)
		add_region(space, (struct region){ { tiding->start, tiding->end, tiding->offset,
						     tiding->inode, tiding->path, false },
						   tiding->build_id,
						   TOLD_BY_KERNEL,
						   tiding->time,
						   .since = tiding->time });
	else
		begin_anew(space, tiding->time);
	const struct space *parent = tiding->kind == TIDING_FORKED &&
						     tiding->parent != tiding->pid ?
					     map_get(&atlas->spaces, tiding->parent) :
					     NULL;
	if (parent || tiding->kind == TIDING_EXECUTED) {
		snprintf(space->name, sizeof(space->name), "%s",
			 parent ? parent->name : tiding->path);
		space->is_whole = tiding->time > atlas->lost_until && (!parent || parent->is_whole);
	}
	for (size_t i = 0; parent && i < parent->count; i++) {
		struct region region = parent->regions[i];
		region.named = (struct map){ 0 };
		region.since = tiding->time;
		if (region.until == UINT64_MAX)
			add_region(space, region);
	}
}

void atlas_read_sideband(struct atlas *atlas)
{
	atlas->read_at = now_in(atlas);
	size_t count;
	scoped_free struct tiding *tidings = sideband_read(&atlas->sideband, &count);
	uint64_t lost_from = 0;
	for (size_t i = 0; i < count; i++) {
		atlas->edition++;
		lost_from = tidings[i].kind == TIDING_LOST ? tidings[i].time : lost_from;
		take_tiding(atlas, &tidings[i]);
		free(tidings[i].path);
	}
	if (!lost_from)
		return;
	// A program that began during the loss may have been replaced during it too.
	map_for_each (struct space, space, &atlas->spaces)
		if (space->began > lost_from)
			begin_anew(space, atlas->lost_until);
}

static uint64_t process_of(uint64_t writer)
{
	return writer_make(writer_pid(writer), 0, writer_pid_ns(writer));
}

static uint32_t teller_number(struct atlas *atlas, uid_t teller)
{
	if (teller == TOLD_BY_KERNEL)
		return 0;
	if (!map_get(&atlas->users, teller))
		map_put(&atlas->users, teller, (void *)(atlas->users.count + 1));
	return (uintptr_t)map_get(&atlas->users, teller);
}

/* The user's number takes the place of the thread. */
static uint64_t told_key(uint32_t teller_number, uint64_t writer)
{
	return writer_make(writer_pid(writer), teller_number, writer_pid_ns(writer));
}

static bool learn_alias(struct atlas *atlas, uint32_t pid)
{
	struct process process;
	if (!process_read(pid, &process))
		return false;
	struct space *space = space_in(&atlas->spaces, pid);
	space->pid = pid;
	space->alias = writer_make(process.posted.pid, 0, process.posted.pid_ns);
	map_put(&atlas->aliases, space->alias, (void *)(uintptr_t)pid);
	return true;
}

/* Our id of a writer's process, or 0 if that would take a search. */
static uint32_t known_pid(const struct atlas *atlas, uint64_t writer, uint32_t machine_pid)
{
	if (writer_pid_ns(writer) == process_own_pid_ns())
		return writer_pid(writer);
	if (machine_pid && process_own_pid_ns() == INITIAL_PID_NS)
		return machine_pid;
	return (uintptr_t)map_get(&atlas->aliases, process_of(writer)) & INT32_MAX;
}

/* Our id of a writer's process, or 0. */
static uint32_t find_pid(struct atlas *atlas, uint64_t writer, uint32_t machine_pid)
{
	uint32_t known = known_pid(atlas, writer, machine_pid);
	if (known || writer_pid_ns(writer) == process_own_pid_ns())
		return known;
	// One that has ended is looked for only once.
	if (!map_get(&atlas->aliases, process_of(writer)) && atlas->aliases.count < TOLD_MAX) {
		map_put(&atlas->aliases, process_of(writer), NOT_FOUND);
		scoped_dir DIR *listing = folder_open(AT_FDCWD, "/proc");
		for (uint32_t pid; (pid = folder_next_id(listing));) {
			if (proc_namespace(pid, "pid") == writer_pid_ns(writer))
				learn_alias(atlas, pid);
		}
	}
	return known_pid(atlas, writer, 0);
}

static bool is_alive(uint32_t pid)
{
	return pid && (kill((pid_t)pid, 0) == 0 || errno == EPERM);
}

void atlas_tell(struct atlas *atlas, uid_t uid, const struct mapping_entry *entry)
{
	// The names of process 0, and of the kernel's addresses, are the kernel's.
	if (atlas->told.count == TOLD_MAX || !writer_pid(entry->writer) || (int64_t)entry->end < 0)
		return;
	atlas->edition++;
	struct space *space =
		space_in(&atlas->told, told_key(teller_number(atlas, uid), entry->writer));
	if (space->program != entry->began) {
		begin_anew(space, space->program ? entry->time : 0);
		// A new container can have the ids of one that has ended.
		space->alias = process_of(entry->writer);
		if (!is_alive(known_pid(atlas, entry->writer, 0)))
			map_take(&atlas->aliases, space->alias);
	}
	space->program = entry->began;
	space->pid = find_pid(atlas, entry->writer, 0);
	space->is_unseen = !space->pid && !process_would_be_seen(writer_pid_ns(entry->writer));
	space->is_active = true;
	scoped_free char *path = xstrndup(entry->path, sizeof(entry->path));
	struct region region = { { entry->start, entry->end, entry->offset, entry->inode, path,
				   false },
				 .teller = uid,
				 .seen = entry->time };
	memcpy(region.build_id.bytes, entry->build_id,
	       region.build_id.size = MIN(entry->build_id_size, BUILD_ID_MAX));
	add_sighting(space, region);
}

static void look_at(struct atlas *atlas, uint32_t pid)
{
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(pid, &files));
	// If it has executed another program meanwhile, these are that one's.
	atlas_read_sideband(atlas);
	struct space *space = space_in(&atlas->spaces, pid);
	space->pid = pid;
	space->looked = atlas->read_at;
	space->is_whole |= files.count > 0;
	atlas->edition++;
	for (size_t i = 0; i < files.count; i++)
		add_sighting(space, (struct region){ files.items[i], .teller = TOLD_BY_KERNEL,
						     .seen = space->looked });
}

/* The files that will be out of reach once the process has ended. */
static void open_fleeting(struct atlas *atlas, uint32_t pid)
{
	const struct space *space = map_get(&atlas->spaces, pid);
	bool is_elsewhere = proc_namespace(pid, "mnt") != proc_namespace(0, "mnt");
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++)
		if (!region->is_opened && (is_elsewhere || region->file.is_deleted))
			region_open(region, atlas, pid);
}

static void add_ids(const char *path, struct numbers *ids)
{
	scoped_dir DIR *listing = folder_open(AT_FDCWD, path);
	for (uint32_t id; (id = folder_next_id(listing));)
		*array_push(ids->items, ids->count) = id;
}

struct error *atlas_follow(struct atlas *atlas, const struct numbers *pids, uint32_t cpu_count,
			   int poll_fd)
{
	struct numbers found = { 0 };
	for (size_t i = 0; pids && i < pids->count; i++) {
		scoped_free char *path = xasprintf("/proc/%u/task", pids->items[i]);
		add_ids(path, &found);
	}
	struct error *err =
		sideband_open(&atlas->sideband, pids ? &found : NULL, cpu_count, poll_fd);
	if (!pids)
		add_ids("/proc", &found);
	for (size_t i = 0; i < (pids ? pids : &found)->count; i++)
		look_at(atlas, (pids ? pids : &found)->items[i]);
	for (size_t i = 0; pids && i < pids->count; i++)
		open_fleeting(atlas, pids->items[i]);
	free(found.items);
	return err;
}

/* A loss in the sideband ends every region, and a process may be gone before the next snapshot. */
static void look_after_loss(struct atlas *atlas)
{
	struct numbers pids = { 0 };
	map_for_each (struct space, space, &atlas->spaces)
		if (!space->is_whole && !space->looked && !space->ended)
			*array_push(pids.items, pids.count) = space->pid;
	for (size_t i = 0; i < pids.count; i++)
		look_at(atlas, pids.items[i]);
	free(pids.items);
}

void atlas_hold_files(struct atlas *atlas)
{
	if (atlas->lost_until)
		look_after_loss(atlas);
	const struct map *all[] = { &atlas->spaces, &atlas->told };
	for (size_t i = 0; i < COUNT_OF(all); i++)
		map_for_each (struct space, space, all[i])
			for (size_t j = 0; j < space->count; j++)
				if (!space->regions[j].is_held && !space->regions[j].is_opened)
					region_hold(&space->regions[j], atlas, space->pid);
}

static size_t count_droppable(const struct space *space)
{
	size_t count = 0;
	for (size_t i = 0; i < space->count; i++)
		count += space->regions[i].until != UINT64_MAX;
	return space->ended ? 1 : count;
}

size_t atlas_find_ended(struct atlas *atlas)
{
	const struct map *all[] = { &atlas->spaces, &atlas->told };
	size_t count = 0;
	for (size_t i = 0; i < COUNT_OF(all); i++) {
		map_for_each (struct space, space, all[i]) {
			bool lives = space->is_unseen ?
					     space->is_active || all[i]->count <= UNSEEN_MAX :
					     is_alive(space->pid);
			space->ended = lives ? 0 : space->ended ? space->ended : now_in(atlas);
			space->is_active = false;
			count += count_droppable(space);
		}
	}
	return count;
}

static void keep_regions(struct space *space, const struct ring_user *user)
{
	if (!space)
		return;
	space->is_kept = true;
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++)
		region->is_kept |= region->since <= user->last && region->until > user->first;
}

void atlas_keep(struct atlas *atlas, const struct ring_user *user, uid_t teller)
{
	keep_regions(map_get(&atlas->spaces, known_pid(atlas, user->writer, user->machine_pid)),
		     user);
	if (teller != TOLD_BY_KERNEL)
		keep_regions(map_get(&atlas->told,
				     told_key(teller_number(atlas, teller), user->writer)),
			     user);
}

static void sweep_regions(struct space *space, uint64_t horizon)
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

static size_t sweep_spaces(struct atlas *atlas, struct map *spaces, uint64_t horizon)
{
	struct map kept = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < spaces->capacity; i++) {
		struct space *space = spaces->entries[i].value;
		if (space && space->ended && space->ended <= horizon && !space->is_kept) {
			// Another process may have the alias by now.
			if (((uintptr_t)map_get(&atlas->aliases, space->alias) & INT32_MAX) ==
			    space->pid)
				map_take(&atlas->aliases, space->alias);
			space_destroy(space);
		} else if (space) {
			sweep_regions(space, horizon);
			space->is_kept = false;
			count += count_droppable(space);
			map_put(&kept, spaces->entries[i].key, space);
		}
	}
	map_destroy(spaces, NULL);
	*spaces = kept;
	return count;
}

size_t atlas_sweep(struct atlas *atlas, uint64_t horizon)
{
	atlas->edition++;
	size_t count = sweep_spaces(atlas, &atlas->spaces, horizon) +
		       sweep_spaces(atlas, &atlas->told, horizon);
	held_files_sweep(&atlas->held_files);
	// Those that are still in use are looked for again.
	if (atlas->aliases.count >= TOLD_MAX)
		map_destroy(&atlas->aliases, NULL);
	return count;
}

void atlas_list_objects(const struct atlas *atlas, struct map *objects)
{
	const struct map *all[] = { &atlas->spaces, &atlas->told };
	for (size_t i = 0; i < COUNT_OF(all); i++)
		map_for_each (struct space, space, all[i])
			for (size_t j = 0; j < space->count; j++)
				if (space->regions[j].object)
					map_put(objects, (uintptr_t)space->regions[j].object,
						objects);
}

struct atlas_view atlas_view(struct atlas *atlas, uint64_t writer, uid_t teller,
			     uint32_t machine_pid, uint64_t time)
{
	if (time >= atlas->read_at)
		atlas_read_sideband(atlas);
	uint32_t pid = find_pid(atlas, writer, machine_pid);
	uint32_t number = teller_number(atlas, teller);
	struct space *told = number ? map_get(&atlas->told, told_key(number, writer)) : NULL;
	if (told)
		told->is_active = true;
	return (struct atlas_view){ atlas,
				    writer,
				    time,
				    pid,
				    map_get(&atlas->spaces, pid),
				    told,
				    .teller = teller,
				    .teller_number = number };
}

bool atlas_may_lack_regions(const struct atlas_view *view)
{
	const struct atlas *atlas = view->atlas;
	if (!atlas->sideband.ring_count || !view->seen)
		return true;
	return view->time < view->seen->began ? view->time <= atlas->lost_until :
						!view->seen->is_whole;
}

bool atlas_name_process(struct atlas *atlas, uint64_t writer, uint64_t time, char ret[NAME_SIZE])
{
	struct atlas_view view = atlas_view(atlas, writer, TOLD_BY_KERNEL, 0, time);
	bool is_known = view.seen && *view.seen->name && view.seen->began <= time;
	scoped_free char *name = is_known ? xstrdup(view.seen->name) :
				 view.pid ? file_read_system("/proc/%u/comm", view.pid) :
					    NULL;
	if (name)
		snprintf(ret, NAME_SIZE, "%.*s", (int)strcspn(name, "\n"), name);
	return name;
}

static struct region *search(struct atlas_view *view, uint64_t address)
{
	bool is_followed = view->atlas->sideband.ring_count;
	struct space *space = is_followed ? view->seen : view->told;
	struct region *region = find_region(space, view->time, address);
	if (!region)
		region = find_region(space = is_followed ? view->told : view->seen, view->time,
				     address);
	if (!region && view->pid &&
	    (!view->seen || (view->time >= view->seen->began && view->seen->looked < view->time))) {
		look_at(view->atlas, view->pid);
		region = find_region(space = view->seen = map_get(&view->atlas->spaces, view->pid),
				     view->time, address);
	}
	view->latest = region && !space->has_hidden ? region : NULL;
	return region;
}

struct region *atlas_find(struct atlas_view *view, uint64_t address)
{
	struct region *region = view->latest && region_has(view->latest, view->time, address) ?
					view->latest :
					search(view, address);
	if (region && !region->is_opened)
		region_open(region, view->atlas, view->pid);
	return region;
}
