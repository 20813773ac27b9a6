#include "binary/mapped_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/units.h"

#define DELETED " (deleted)"

/* The kernel writes a line break in a path as \012, and escapes nothing else. */
static char *unescape_mapped_path(const char *text, size_t length)
{
	static const char escape[] = "\\012";
	char *path = xstrndup(text, length);
	for (char *at = path; (at = strstr(at, escape));) {
		const char *rest = at + strlen(escape);
		*at++ = '\n';
		memmove(at, rest, strlen(rest) + 1);
	}
	return path;
}

struct error *mapped_files_read(uint32_t pid, struct mapped_files *ret)
{
	*ret = (struct mapped_files){ 0 };
	scoped_free char *path = xasprintf("/proc/%u/maps", pid);
	scoped_text struct text maps = { 0 };
	int code = file_read(AT_FDCWD, path, 256 * MIB, &maps);
	if (code == ENOENT)
		return error_new("there is no process %u", pid);
	if (code)
		return error_advise(error_os(code, "cannot read the memory map of process %u", pid),
				    "run weft as its user, or as root");

	for (char *rest = (char *)text_string(&maps); rest;) {
		char *line = strsep(&rest, "\n"), *columns[5] = { 0 };
		for (size_t i = 0; i < COUNT_OF(columns); i++)
			columns[i] = strsep(&line, " ");
		const char *file = line ? line + strspn(line, " ") : columns[4] ? "" : NULL;
		if (!file || !strchr(columns[1], 'x') || !strchr(columns[0], '-'))
			continue;
		size_t length = strlen(file);
		bool is_deleted = length > strlen(DELETED) &&
				  strcmp(file + length - strlen(DELETED), DELETED) == 0;
		length -= is_deleted ? strlen(DELETED) : 0;
		*array_push(ret->items, ret->count) =
			(struct mapped_file){ strtoull(columns[0], NULL, 16),
					      strtoull(strchr(columns[0], '-') + 1, NULL, 16),
					      strtoull(columns[2], NULL, 16),
					      strtoull(columns[4], NULL, 10),
					      unescape_mapped_path(file, length),
					      is_deleted };
	}
	return NULL;
}

void mapped_files_destroy(struct mapped_files *files)
{
	for (size_t i = 0; i < files->count; i++)
		free(files->items[i].path);
	free(files->items);
}

int open_in_proc(uint32_t pid, const char *name)
{
	scoped_free char *path = xasprintf("/proc/%u/%s", pid, name);
	return open(path, O_PATH | O_CLOEXEC);
}

int process_open_root(uint32_t pid)
{
	return pid ? open_in_proc(pid, "root") : -1;
}

int mapped_file_open(uint32_t pid, const struct mapped_file *file)
{
	scoped_free char *range = xasprintf("map_files/%lx-%lx", file->start, file->end);
	scoped_fd int root_fd = process_open_root(pid);
	for (int attempt = 0; attempt < 3; attempt++) {
		scoped_fd int fd = attempt == 1 ? open_in_root(root_fd, file->path) :
						  open_in_proc(pid, attempt ? "exe" : range);
		struct stat info;
		if (fd >= 0 && fstat(fd, &info) == 0 && info.st_ino == file->inode)
			return take_fd(&fd);
	}
	return -1;
}
