#include "session/namer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "session/process.h"
#include "shm/proc.h"
#include "symbols/locate.h"

/* Longer than any event waits in a ring. */
#define MEMORY (20 * NS_PER_S)

struct region {
	struct mapped_file file;
	uint64_t since, until;
	struct object *object;
	bool is_opened;
	struct map named;
};

/* What a process id has stood for. Later regions hide earlier ones. */
struct space {
	uint32_t pid;
	struct region *regions;
	size_t count;
	uint64_t began; /* its latest program */
	uint64_t ended; /* or 0 */
	uint64_t looked;
	uint64_t alias;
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

void namer_destroy(struct namer *namer)
{
	sideband_close(&namer->sideband);
	map_destroy(&namer->spaces, space_destroy);
	map_destroy(&namer->aliases, NULL);
	map_destroy(&namer->named, NULL);
}

static struct space *space_of(struct namer *namer, uint32_t pid)
{
	struct space *space = map_get(&namer->spaces, pid);
	if (!space) {
		map_put(&namer->spaces, pid, space = xcalloc(1, sizeof(*space)));
		space->pid = pid;
	}
	return space;
}

static void add_region(struct space *space, struct mapped_file file, uint64_t since)
{
	file.path = xstrdup(file.path);
	*array_push(space->regions, space->count) =
		(struct region){ file, since, UINT64_MAX, .object = NULL };
}

static void begin_anew(struct space *space, uint64_t time)
{
	size_t kept = 0;
	for (struct region *region = space->regions; region < space->regions + space->count;
	     region++) {
		region->until = region->until < time ? region->until : time;
		if (region->until + MEMORY < time)
			region_destroy(region);
		else
			space->regions[kept++] = *region;
	}
	*space = (struct space){ space->pid, space->regions, kept, time, .alias = space->alias };
}

static void take_tiding(struct namer *namer, const struct tiding *tiding)
{
	if (tiding->kind == TIDING_LOST) {
		// Any of them may have executed another program.
		for (size_t i = 0; i < namer->spaces.capacity; i++)
			if (namer->spaces.entries[i].value)
				begin_anew(namer->spaces.entries[i].value, tiding->time);
		return;
	}
	struct space *space = space_of(namer, tiding->pid);
	if (tiding->kind == TIDING_MAPPED)
		add_region(space,
			   (struct mapped_file){ tiding->start, tiding->end, tiding->offset,
						 tiding->inode, tiding->path, false },
			   tiding->time);
	else if (tiding->kind == TIDING_ENDED)
		space->ended = tiding->time;
	else
		begin_anew(space, tiding->time);
	const struct space *parent = tiding->kind == TIDING_FORKED &&
						     tiding->parent != tiding->pid ?
					     map_get(&namer->spaces, tiding->parent) :
					     NULL;
	for (size_t i = 0; parent && i < parent->count; i++)
		if (parent->regions[i].until == UINT64_MAX)
			add_region(space, parent->regions[i].file, tiding->time);
}

static void read_sideband(struct namer *namer)
{
	size_t count;
	scoped_free struct tiding *tidings = sideband_read(&namer->sideband, &count);
	for (size_t i = 0; i < count; i++) {
		take_tiding(namer, &tidings[i]);
		free(tidings[i].path);
	}
}

void namer_update(struct namer *namer, uint64_t now)
{
	read_sideband(namer);
	struct numbers old = { 0 };
	for (size_t i = 0; i < namer->spaces.capacity; i++) {
		const struct space *space = namer->spaces.entries[i].value;
		if (space && space->ended && space->ended + MEMORY < now)
			*array_push(old.items, old.count) = space->pid;
	}
	for (size_t i = 0; i < old.count; i++) {
		struct space *space = map_take(&namer->spaces, old.items[i]);
		map_take(&namer->aliases, space->alias);
		space_destroy(space);
	}
	free(old.items);
}

static struct region *find_region(const struct space *space, uint64_t time, uint64_t address)
{
	for (struct region *region = space->regions + space->count;
	     space->count && region-- > space->regions;)
		if (address >= region->file.start && address < region->file.end &&
		    time >= region->since && time < region->until)
			return region;
	return NULL;
}

static void learn_alias(struct namer *namer, struct space *space)
{
	struct process process;
	if (space->alias || !process_read(space->pid, &process))
		return;
	space->alias = writer_make(process.posted.pid, 0, process.posted.pid_ns);
	map_put(&namer->aliases, space->alias, (void *)(uintptr_t)space->pid);
}

void namer_look_at(struct namer *namer, uint32_t pid)
{
	struct space *space = space_of(namer, pid);
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(pid, &files));
	space->looked = clock_ns(CLOCK_MONOTONIC) - namer->clock_offset;
	// Without a sideband nothing tells of its end, so it is forgotten after a while, and read
	// again.
	if (!namer->sideband.ring_count || !files.count)
		space->ended = space->looked;
	for (size_t i = 0; i < files.count; i++) {
		const struct region *known =
			find_region(space, space->looked, files.items[i].start);
		if (!known || known->file.inode != files.items[i].inode)
			add_region(space, files.items[i], known ? space->looked : space->began);
	}
	learn_alias(namer, space);
}

/* Our id of a writer's process, or 0. */
static uint32_t find_pid(struct namer *namer, uint64_t writer)
{
	namer->pid_ns = namer->pid_ns ? namer->pid_ns : proc_namespace(0, "pid");
	uint64_t alias = writer_make(writer_pid(writer), 0, writer_pid_ns(writer));
	if (writer_pid_ns(writer) == namer->pid_ns)
		return writer_pid(writer);
	if (map_get(&namer->aliases, alias))
		return (uintptr_t)map_get(&namer->aliases, alias) & INT32_MAX;

	// One that has ended is looked for only once.
	map_put(&namer->aliases, alias, (void *)((uintptr_t)INT32_MAX + 1));
	scoped_dir DIR *listing = folder_open(AT_FDCWD, "/proc");
	for (const char *name; (name = folder_next(listing));) {
		uint32_t pid = strtoul(name, NULL, 10);
		if (pid && proc_namespace(pid, "pid") == writer_pid_ns(writer))
			learn_alias(namer, space_of(namer, pid));
	}
	return (uintptr_t)map_get(&namer->aliases, alias) & INT32_MAX;
}

/* Only the very file that was mapped will do. */
static void open_region(struct namer *namer, uint32_t pid, struct region *region)
{
	region->is_opened = true;
	scoped_fd int fd = *region->file.path == '/' ? mapped_file_open(pid, &region->file) : -1;
	for (size_t i = 0; fd < 0 && i < namer->objects->count; i++)
		if (namer->objects->items[i]->inode == region->file.inode &&
		    strcmp(namer->objects->items[i]->path, region->file.path) == 0)
			region->object = namer->objects->items[i];
	if (fd < 0 && !region->object && *region->file.path == '/')
		fd = open(region->file.path, O_PATH | O_CLOEXEC);
	struct stat info;
	scoped_fd int root_fd = process_open_root(pid);
	if (fd >= 0 && fstat(fd, &info) == 0 && info.st_ino == region->file.inode)
		error_destroy(objects_add(namer->objects, take_fd(&fd), region->file.path, root_fd,
					  &region->object));
}

static void name_in_kernel(struct namer *namer, uint64_t address, bool is_return_address)
{
	if (map_put(&namer->named, address, namer))
		return;
	const struct symbol *symbol = symbol_table_at(namer->kallsyms, address - is_return_address);
	if (symbol)
		output_add_code_name(namer->output,
				     &(struct code_name){ .address = address,
							  address - symbol->address,
							  symbol->name,
							  symbol->version ? symbol->version :
									    "vmlinux",
							  NULL });
}

void namer_name(struct namer *namer, uint64_t writer, uint64_t time, uint64_t address,
		bool is_return_address)
{
	if (is_kernel_address(address)) {
		name_in_kernel(namer, address, is_return_address);
		return;
	}
	read_sideband(namer);
	uint32_t pid = find_pid(namer, writer);
	struct space *space = pid ? space_of(namer, pid) : NULL;
	struct region *region = space ? find_region(space, time, address) : NULL;
	if (space && !region && time >= space->began && space->looked < time) {
		namer_look_at(namer, pid);
		region = find_region(space, time, address);
	}
	if (!region || map_put(&region->named, address, namer))
		return;

	if (!region->is_opened)
		open_region(namer, pid, region);
	struct code_name name = { region->since,
				  writer_pid_ns(writer),
				  writer_pid(writer),
				  address,
				  address - region->file.start + region->file.offset,
				  "",
				  region->file.path,
				  NULL };
	const struct symbol *symbol =
		region->object && object_address_of(region->object, name.offset, &name.offset) ?
			symbol_table_at(&region->object->symbols, name.offset - is_return_address) :
			NULL;
	if (symbol && (symbol->size || name.offset == symbol->address)) {
		name.function = symbol->name;
		name.offset -= symbol->address;
	}
	output_add_code_name(namer->output, &name);
}
