#include "patch/plan_cache.h"

#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/dir_listing.h"
#include "base/file.h"

#define CACHE_SIZE_MAX (256 * MIB)

/* The start of a cached plan. The plan's three arrays follow. */
struct plan_header {
	/* A hash of all that the plan depends on. The build ID alone would miss an edited file. */
	uint64_t inputs;
	uint64_t checksum; /* the CRC of the arrays */
	uint64_t fragment_count, point_count, window_count;
};

/* Opens a directory that nobody else can write to, and creates it if need be. */
static int open_own_directory(int parent_fd, const char *path)
{
	mkdirat(parent_fd, path, 0700);
	scoped_fd int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat info;
	return fd >= 0 && fstat(fd, &info) == 0 && info.st_uid == geteuid() &&
			       !(info.st_mode & (S_IWGRP | S_IWOTH)) ?
		       take_fd(&fd) :
		       -1;
}

static bool is_own(const char *path)
{
	struct stat info;
	return path && *path == '/' && stat(path, &info) == 0 && info.st_uid == geteuid();
}

static int open_cache(void)
{
	// Under sudo, the variables can name the caller's directories, which root must leave alone.
	const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	scoped_free char *above = chosen ? xstrdup(chosen) : NULL;
	if (above && is_own(dirname(above)))
		mkdir(chosen, 0700);
	bool is_chosen = is_own(chosen);
	const struct passwd *user = is_chosen || is_own(home) ? NULL : getpwuid(geteuid());
	home = user ? user->pw_dir : home;
	if (!is_chosen && !is_own(home))
		return -1;
	scoped_free char *path = is_chosen ? xasprintf("%s/weft", chosen) :
					     xasprintf("%s/.cache", home);
	scoped_fd int fd = open_own_directory(AT_FDCWD, path);
	return is_chosen || fd < 0 ? take_fd(&fd) : open_own_directory(fd, "weft");
}

static uint64_t hash_inputs(const struct elf_object *object)
{
	// Another build of weft may plan differently.
	struct stat self = { 0 };
	stat("/proc/self/exe", &self);
	uint64_t facts[] = { self.st_size, self.st_mtim.tv_sec, self.st_mtim.tv_nsec, 0 };
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(object->elf, i, &segment); i++) {
		const uint8_t *bytes =
			segment.p_type == PT_LOAD && segment.p_flags & PF_X ?
				object_bytes(object, segment.p_vaddr, segment.p_filesz) :
				NULL;
		if (bytes)
			facts[3] = crc32_z(facts[3], bytes, segment.p_filesz);
	}
	return crc32_z(0, (const void *)facts, sizeof(facts));
}

/* A stripped copy of a file has the same build ID, but fewer symbols and so another plan. */
static char *file_name(const struct elf_object *object, const struct number_list *extras)
{
	struct text name = { 0 };
	for (size_t i = 0; i < object->build_id.size; i++)
		text_hex(&name, object->build_id.bytes[i], 2);
	text_putc(&name, '-');
	text_hex(&name,
		 bytes_hash(HASH_START + object->symbols.count, extras->items,
			    extras->count * sizeof(*extras->items)),
		 16);
	text_puts(&name, ".plan");
	return text_take(&name);
}

static void *take_array(struct cursor *from, uint64_t count, size_t size)
{
	const char *bytes = count <= cursor_left(from) ? cursor_take(from, count * size) : NULL;
	from->failed |= !bytes;
	return bytes ? memcpy(xcalloc(count, size), bytes, count * size) : NULL;
}

static bool read_plan(int cache_fd, const char *name, uint64_t inputs, struct patch_plan *ret)
{
	scoped_text struct text contents = { 0 };
	if (file_read(cache_fd, name, CACHE_SIZE_MAX, &contents))
		return false;
	struct cursor from = cursor_over(contents.data, contents.length);
	struct plan_header header;
	cursor_copy(&from, &header, sizeof(header));
	if (from.failed || header.inputs != inputs ||
	    header.checksum != crc32_z(0, (const uint8_t *)from.at, cursor_left(&from)))
		return false;
	*ret = (struct patch_plan){ .fragment_count = header.fragment_count,
				    .point_count = header.point_count,
				    .window_count = header.window_count };
	ret->fragments = take_array(&from, header.fragment_count, sizeof(*ret->fragments));
	ret->points = take_array(&from, header.point_count, sizeof(*ret->points));
	ret->windows = take_array(&from, header.window_count, sizeof(*ret->windows));
	if (from.failed || cursor_left(&from)) {
		patch_plan_destroy(ret);
		return false;
	}
	// The time of the last use decides which plans are deleted.
	utimensat(cache_fd, name, NULL, 0);
	return true;
}

struct cached_file {
	char *name;
	struct stat info;
};

static int compare_newest_first(const void *a, const void *b)
{
	time_t x = ((const struct cached_file *)a)->info.st_mtime;
	time_t y = ((const struct cached_file *)b)->info.st_mtime;
	return (x < y) - (x > y);
}

/* Deletes the plans that were used longest ago, until the rest take at most `room` bytes. */
static void make_room(int cache_fd, uint64_t room)
{
	scoped_free struct cached_file *files = NULL;
	size_t count = 0;
	scoped_dir DIR *listing = dir_open(cache_fd, ".");
	struct stat info;
	for (const char *name; (name = dir_next(listing));)
		if (strstr(name, ".plan") &&
		    fstatat(cache_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
			*array_push(files, count) = (struct cached_file){ xstrdup(name), info };
	if (count)
		qsort(files, count, sizeof(*files), compare_newest_first);
	for (uint64_t i = 0, total = 0; i < count; i++) {
		if ((total += files[i].info.st_size) > room)
			unlinkat(cache_fd, files[i].name, 0);
		free(files[i].name);
	}
}

static void write_plan(int cache_fd, const char *name, uint64_t inputs,
		       const struct patch_plan *plan)
{
	struct plan_header header = { inputs, 0, plan->fragment_count, plan->point_count,
				      plan->window_count };
	scoped_text struct text contents = { 0 };
	text_add(&contents, &header, sizeof(header));
	text_add(&contents, plan->fragments, plan->fragment_count * sizeof(*plan->fragments));
	text_add(&contents, plan->points, plan->point_count * sizeof(*plan->points));
	text_add(&contents, plan->windows, plan->window_count * sizeof(*plan->windows));
	header.checksum = crc32_z(0, (const uint8_t *)contents.data + sizeof(header),
				  contents.length - sizeof(header));
	memcpy(contents.data, &header, sizeof(header));
	// A write beyond the limit on file sizes would raise SIGXFSZ.
	struct rlimit limit;
	if (contents.length > CACHE_SIZE_MAX || getrlimit(RLIMIT_FSIZE, &limit) < 0 ||
	    contents.length > limit.rlim_cur)
		return;
	make_room(cache_fd, CACHE_SIZE_MAX - contents.length);
	file_replace(cache_fd, name, &contents);
}

const char *patch_plan_load(struct patch_plan *plan, const struct elf_object *object,
			    const struct number_list *extras)
{
	scoped_fd int cache_fd = object->build_id.size ? open_cache() : -1;
	if (cache_fd < 0)
		return patch_plan_init(plan, object, extras);
	scoped_free char *name = file_name(object, extras);
	uint64_t inputs = hash_inputs(object);
	if (read_plan(cache_fd, name, inputs, plan))
		return NULL;
	const char *refusal = patch_plan_init(plan, object, extras);
	if (!refusal)
		write_plan(cache_fd, name, inputs, plan);
	return refusal;
}
