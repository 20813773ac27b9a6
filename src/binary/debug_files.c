#include "binary/debug_files.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/path.h"
#include "binary/elf_file.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* The program whose debug files are wanted, and those that have been found so far. */
struct search {
	Elf *elf;
	int fd;
	const char *path;
	struct debug_files *found;
};

/*
 * Anyone can copy a build ID into a false debug file, and its symbols would decide where root
 * places probes. So root trusts only its own files and those of the program's owner.
 */
static bool has_trusted_owner(const struct search *search, int fd)
{
	struct stat own, other;
	return fstat(search->fd, &own) == 0 && fstat(fd, &other) == 0 &&
	       (other.st_uid == own.st_uid || other.st_uid == 0 || geteuid() != 0);
}

/*
 * Accepts the file at `path` if it has the program's build ID or, if the program has none, the
 * `checksum` from the program's .gnu_debuglink.
 */
static bool try_debug_file(const struct search *search, int root_fd, const char *path,
			   GElf_Word checksum)
{
	scoped_fd int fd = -1;
	Elf *elf = NULL;
	error_destroy(elf_open(open_in_root(root_fd, path), path, &fd, &elf));
	size_t size = 0;
	const char *bytes = elf && dwelf_elf_gnu_build_id(search->elf, &(const void *){ 0 }) <= 0 ?
				    elf_rawfile(elf, &size) :
				    NULL;
	if (!elf || !has_trusted_owner(search, fd) ||
	    !(bytes ? crc32_z(0, (const void *)bytes, size) == checksum :
		      elf_same_build_id(search->elf, elf))) {
		elf_end(elf);
		return false;
	}
	search->found->debug_fd = take_fd(&fd);
	search->found->debug_elf = elf;
	return true;
}

static char *path_by_build_id(const unsigned char *id, size_t size)
{
	struct text path = { 0 };
	text_puts(&path, DEBUG_DIRECTORY "/.build-id/");
	for (size_t i = 0; i < size; i++)
		text_printf(&path, i ? "%02x" : "%02x/", id[i]);
	text_puts(&path, ".debug");
	return text_take(&path);
}

static bool try_alt_file(const struct search *search, int root_fd, const char *path,
			 struct cursor id)
{
	scoped_fd int fd = -1;
	Elf *elf = NULL;
	error_destroy(elf_open(open_in_root(root_fd, path), path, &fd, &elf));
	const void *own;
	if (!elf || !has_trusted_owner(search, fd) ||
	    dwelf_elf_gnu_build_id(elf, &own) != (ssize_t)cursor_left(&id) ||
	    memcmp(own, id.at, cursor_left(&id)) != 0) {
		elf_end(elf);
		return false;
	}
	search->found->alt_fd = take_fd(&fd);
	search->found->alt_elf = elf;
	return true;
}

/* Finds the file that .gnu_debugaltlink names. That section holds a path and then a build ID. */
static void find_alt_file(const struct search *search, int root_fd)
{
	GElf_Shdr header;
	Elf_Scn *section =
		elf_find_section(search->found->debug_elf ? search->found->debug_elf : search->elf,
				 ".gnu_debugaltlink", &header);
	const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	if (!data || !data->d_buf)
		return;
	struct cursor link = cursor_over(data->d_buf, data->d_size);
	const char *path = cursor_string(&link);
	if (!path || !cursor_left(&link))
		return;
	scoped_free char *by_id = path_by_build_id((const void *)link.at, cursor_left(&link));
	scoped_free char *handle = xasprintf("/proc/self/fd/%d", search->found->debug_elf ?
									 search->found->debug_fd :
									 search->fd);
	scoped_free char *linking_file = *path == '/' ? NULL : realpath(handle, NULL);
	scoped_free char *resolved =
		linking_file ? xasprintf("%.*s%s", (int)(basename(linking_file) - linking_file),
					 linking_file, path) :
			       NULL;
	const int roots[] = { root_fd, -1 };
	for (size_t i = root_fd < 0; i < COUNT_OF(roots); i++)
		if (try_alt_file(search, roots[i], by_id, link) ||
		    try_alt_file(search, roots[i], resolved ? resolved : path, link))
			return;
}

static bool find_debug_file(const struct search *search, int root_fd)
{
	const unsigned char *id;
	ssize_t size = dwelf_elf_gnu_build_id(search->elf, (const void **)&id);
	scoped_free char *by_id = size > 0 ? path_by_build_id(id, size) : NULL;
	if (by_id && try_debug_file(search, root_fd, by_id, 0))
		return true;

	GElf_Word checksum;
	const char *link = dwelf_elf_gnu_debuglink(search->elf, &checksum);
	static const char *const directories[][2] = { { "", "" },
						      { "", ".debug/" },
						      { DEBUG_DIRECTORY, "" } };
	for (size_t i = 0; link && i < COUNT_OF(directories); i++) {
		scoped_free char *path = xasprintf("%s%.*s%s%s", directories[i][0],
						   (int)(basename(search->path) - search->path),
						   search->path, directories[i][1], link);
		if (strcmp(path, search->path) != 0 &&
		    try_debug_file(search, root_fd, path, checksum))
			return true;
	}
	return false;
}

void debug_files_find(struct debug_files *files, Elf *elf, int fd, const char *path, int root_fd)
{
	const struct search search = { elf, fd, path, files };
	if (!elf_find_section(elf, ".debug_info", &(GElf_Shdr){ 0 }) &&
	    (root_fd < 0 || !find_debug_file(&search, root_fd)))
		find_debug_file(&search, -1);
	find_alt_file(&search, root_fd);
}

void debug_files_close(struct debug_files *files)
{
	elf_end(files->alt_elf);
	close_indirect(&files->alt_fd);
	elf_end(files->debug_elf);
	close_indirect(&files->debug_fd);
}
