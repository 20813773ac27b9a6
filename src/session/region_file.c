#include "session/region_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "session/process.h"

static bool has_build_id(const struct object *object, const struct build_id *id)
{
	return id->size && object->build_id.size == id->size &&
	       memcmp(object->build_id.bytes, id->bytes, id->size) == 0;
}

/* Inodes are used again at once, and files are overwritten in place. */
static bool is_unchanged(int fd, const struct region *region, bool is_still_mapped, uint64_t now)
{
	struct stat info;
	if (fstat(fd, &info) < 0 || info.st_ino != region->file.inode)
		return false;
	struct timespec changed = is_still_mapped ? info.st_mtim : info.st_ctim;
	return changed.tv_sec * NS_PER_S + changed.tv_nsec <=
	       clock_ns(CLOCK_REALTIME) - (now - region->seen);
}

enum { NO_GROUP = 65534 };

enum way { BY_MAPPING, BY_ITS_ROOT, BY_OUR_ROOT, BY_PROGRAM, WAYS };

static int open_by(enum way way, const struct region *region, uint32_t pid, int root_fd)
{
	scoped_free char *link = way == BY_PROGRAM ?
					 xasprintf("/proc/%u/exe", pid) :
					 xasprintf("/proc/%u/map_files/%lx-%lx", pid,
						   region->file.start, region->file.end);
	bool by_path = way == BY_ITS_ROOT || way == BY_OUR_ROOT;
	const char *path = by_path ? region->file.path : link;
	if (region->teller == TOLD_BY_KERNEL || region->teller == geteuid())
		return open_in_root(way == BY_ITS_ROOT ? root_fd : -1, path);
	struct process process;
	bool is_tellers = pid && process_read(pid, &process) && process.uid == region->teller;
	return open_as_user(region->teller, is_tellers ? process.gid : NO_GROUP,
			    way == BY_ITS_ROOT ? root_fd : -1, path, "", R_OK);
}

static struct object *find_open(const struct objects *objects, const struct region *region,
				bool trusts_inode)
{
	for (size_t i = 0; objects && i < objects->count; i++) {
		struct object *object = objects->items[i];
		bool is_same = region->build_id.size ?
				       has_build_id(object, &region->build_id) :
				       trusts_inode && object->inode == region->file.inode;
		if (is_same && strcmp(object->path, region->file.path) == 0 &&
		    object_is_intact(object))
			return object;
	}
	return NULL;
}

static struct object *find_object(const struct region *region, struct atlas *atlas, uint32_t pid)
{
	struct objects *objects = &atlas->objects;
	if (strcmp(region->file.path, VDSO_PATH) == 0)
		return region->file.start >> 32 ? objects_add_vdso(objects) : NULL;
	if (*region->file.path != '/' || text_has_prefix(region->file.path, "//anon"))
		return NULL;
	struct object *known = find_open(atlas->probed, region, true);
	if (known || (known = find_open(objects, region, false)))
		return known;
	descriptors_raise_limit();
	if (descriptors_are_scarce()) {
		atlas->is_crowded = true;
		return NULL;
	}

	uint64_t now = clock_ns(CLOCK_MONOTONIC) - atlas->clock_offset;
	scoped_fd int root_fd = process_open_root(pid);
	for (enum way way = 0; way < WAYS; way++) {
		scoped_fd int fd = open_by(way, region, pid, root_fd);
		if (fd < 0 ||
		    (!region->build_id.size &&
		     !is_unchanged(fd, region, way == BY_MAPPING || way == BY_PROGRAM, now)))
			continue;
		struct object *object = NULL;
		struct error *err =
			objects_add(objects, take_fd(&fd), region->file.path, root_fd, &object);
		error_destroy(err);
		if (!err && (!region->build_id.size || has_build_id(object, &region->build_id)))
			return object;
	}
	return NULL;
}

void region_open(struct region *region, struct atlas *atlas, uint32_t pid)
{
	region->is_opened = true;
	struct object *object = find_object(region, atlas, pid);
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
