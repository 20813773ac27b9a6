#include "symbolize/region_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/path.h"
#include "binary/mapped_files.h"
#include "target/process.h"

struct held_file {
	int fd; /* with O_PATH, or -1 if the file could not be had */
	bool is_kept;
};

static bool has_build_id(const struct elf_object *object, const struct build_id *id)
{
	return id->size && object->build_id.size == id->size &&
	       memcmp(object->build_id.bytes, id->bytes, id->size) == 0;
}

/*
 * Returns whether `fd` is the region's file, unchanged since the region was seen. The inode alone
 * does not show that, since inodes are reused at once, and files are overwritten in place.
 */
static bool is_unchanged(int fd, const struct region *region, bool is_still_mapped, uint64_t now)
{
	struct stat info;
	if (fstat(fd, &info) < 0 || (!region->build_id.size && info.st_ino != region->file.inode))
		return false;
	struct timespec changed = is_still_mapped ? info.st_mtim : info.st_ctim;
	return changed.tv_sec * NS_PER_S + changed.tv_nsec <=
	       clock_ns(CLOCK_REALTIME) - (now - region->seen);
}

enum { NO_GROUP = 65534 };

enum open_method {
	BY_HELD_FILE,
	BY_MAPPING,
	BY_PROCESS_ROOT,
	BY_RECORDER_ROOT,
	BY_PROGRAM,
	OPEN_METHODS
};

static int open_by(enum open_method method, const struct region *region, uint32_t pid, int root_fd)
{
	if (method == BY_HELD_FILE)
		return region->held ? fcntl(region->held->fd, F_DUPFD_CLOEXEC, 0) : -1;
	scoped_free char *link = method == BY_PROGRAM ?
					 xasprintf("/proc/%u/exe", pid) :
					 xasprintf("/proc/%u/map_files/%lx-%lx", pid,
						   region->file.start, region->file.end);
	bool by_path = method == BY_PROCESS_ROOT || method == BY_RECORDER_ROOT;
	const char *path = by_path ? region->file.path : link;
	if (region->reporter == REPORTED_BY_KERNEL || region->reporter == geteuid())
		return open_in_root(method == BY_PROCESS_ROOT ? root_fd : -1, path);
	struct process process;
	bool is_reporters = pid && process_read(pid, &process) && process.uid == region->reporter;
	return open_as_user(region->reporter, is_reporters ? process.gid : NO_GROUP,
			    method == BY_PROCESS_ROOT ? root_fd : -1, path, "", R_OK);
}

static struct elf_object *find_open(const struct elf_objects *objects, const struct region *region,
				    bool trusts_inode)
{
	for (size_t i = 0; objects && i < objects->count; i++) {
		struct elf_object *object = objects->items[i];
		bool is_same = region->build_id.size ?
				       has_build_id(object, &region->build_id) :
				       trusts_inode && object->inode == region->file.inode;
		if (is_same && strcmp(object->path, region->file.path) == 0 &&
		    object_is_unchanged(object))
			return object;
	}
	return NULL;
}

static bool has_file(const struct region *region)
{
	return *region->file.path == '/' && !text_has_prefix(region->file.path, "//anon");
}

static bool has_spare_descriptors(struct address_spaces *spaces)
{
	descriptors_raise_limit();
	bool are_scarce = descriptors_are_scarce();
	spaces->lacks_descriptors |= are_scarce;
	return !are_scarce;
}

/* Returns whether a method opens the very inode that is, or was, mapped. */
static bool keeps_inode(enum open_method method)
{
	return method != BY_PROCESS_ROOT && method != BY_RECORDER_ROOT;
}

static struct elf_object *find_object(struct region *region, struct address_spaces *spaces,
				      uint32_t pid)
{
	struct elf_objects *objects = &spaces->objects;
	if (strcmp(region->file.path, VDSO_PATH) == 0)
		return region->file.start >> 32 ? objects_add_vdso(objects) : NULL;
	if (!has_file(region))
		return NULL;
	struct elf_object *known = find_open(spaces->probed, region, true);
	if (known || (known = find_open(objects, region, false)))
		return known;
	region->is_missing = !region_is_generated(region);
	if (!has_spare_descriptors(spaces))
		return NULL;

	uint64_t now = clock_ns(CLOCK_MONOTONIC) - spaces->clock_offset;
	scoped_fd int root_fd = process_open_root(pid);
	for (enum open_method method = 0; method < OPEN_METHODS; method++) {
		scoped_fd int fd = open_by(method, region, pid, root_fd);
		bool is_same = fd >= 0 && is_unchanged(fd, region, keeps_inode(method), now);
		if (fd < 0 || (!region->build_id.size && !is_same))
			continue;
		struct elf_object *object = NULL;
		struct error *err =
			objects_add(objects, take_fd(&fd), region->file.path, root_fd, &object);
		error_destroy(err);
		bool is_found = !err &&
				(!region->build_id.size || has_build_id(object, &region->build_id));
		// A file that weft cannot read at all, such as a 32-bit one, is not missing.
		region->is_missing &= !is_found && !(err && is_same);
		if (is_found)
			return object;
	}
	return NULL;
}

/*
 * Notes the user that a process with generated code runs as. Only that user, or root, may name the
 * code.
 */
static void learn_owner(struct region *region, const struct address_spaces *spaces, uint32_t pid)
{
	struct process process;
	if (region_is_generated(region) && !region->is_held)
		region->owner = pid && process_read(pid, &process) ? process.uid :
								     spaces->command_uid;
}

/* Returns the entry for a region's file, which all regions of that file and reporter share. */
static struct held_file *get_or_add_held_file(struct string_map *files, const struct region *region)
{
	uint64_t build = 0;
	memcpy(&build, region->build_id.bytes, MIN(region->build_id.size, sizeof(build)));
	scoped_free char *identity =
		xasprintf("%lx %lx %s", region->file.inode, build, region->file.path);
	struct string_map_entry *entry =
		string_map_enter(files, tagged_key(identity, region->reporter));
	if (!entry->value) {
		struct held_file *file = entry->value = xcalloc(1, sizeof(*file));
		file->fd = -1;
	}
	return entry->value;
}

void region_hold(struct region *region, struct address_spaces *spaces, uint32_t pid)
{
	learn_owner(region, spaces, pid);
	region->is_held = true;
	if (!has_file(region))
		return;
	region->held = get_or_add_held_file(&spaces->held_files, region);
	if (region->held->fd >= 0 || !has_spare_descriptors(spaces))
		return;
	uint64_t now = clock_ns(CLOCK_MONOTONIC) - spaces->clock_offset;
	scoped_fd int root_fd = process_open_root(pid);
	for (enum open_method method = BY_MAPPING; method < BY_PROGRAM && region->held->fd < 0;
	     method++) {
		scoped_fd int fd = open_by(method, region, pid, root_fd);
		if (fd >= 0 && is_unchanged(fd, region, keeps_inode(method), now))
			region->held->fd = take_fd(&fd);
	}
}

void held_file_keep(struct held_file *file)
{
	if (file)
		file->is_kept = true;
}

static void held_file_destroy(void *file)
{
	close_indirect(&((struct held_file *)file)->fd);
	free(file);
}

void held_files_sweep(struct string_map *files)
{
	struct string_map kept = { 0 };
	string_map_for_each (entry, files) {
		struct held_file *file = entry->value;
		if (!file->is_kept)
			continue;
		file->is_kept = false;
		string_map_put(&kept, (struct string_key){ entry->key, entry->length, entry->tag },
			       take_ptr(&entry->value));
	}
	held_files_destroy(files);
	*files = kept;
}

void held_files_destroy(struct string_map *files)
{
	string_map_destroy(files, held_file_destroy);
}

void region_open(struct region *region, struct address_spaces *spaces, uint32_t pid)
{
	learn_owner(region, spaces, pid);
	region->is_opened = true;
	struct elf_object *object = find_object(region, spaces, pid);
	GElf_Phdr segment;
	for (int i = 0; object && gelf_getphdr(object->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) ||
		    segment.p_offset + segment.p_filesz <= region->file.offset)
			continue;
		region->object = object;
		region->bias = region->file.start - region->file.offset + segment.p_offset -
			       segment.p_vaddr;
		return;
	}
}
