#include "binary/file_lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/dir_listing.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/units.h"
#include "binary/mapped_files.h"
#include "binary/process_files.h"
#include "event/probe_spec.h"

#define USUAL_LIBRARIES "/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib"

struct search {
	struct elf_objects *objects;
	const char *name;
	uint32_t pid;
	int root_fd;
	char *origin; /* the command's directory */
	struct elf_object *found;
	bool is_unopenable; /* the process has the file, but it cannot be opened */
	struct error *err;  /* why the first file with the name could not be used */
};

/* Makes the file that `fd` refers to the result, if it is usable. Closes `fd`, which may be -1. */
static void try_file(struct search *search, int fd, const char *path)
{
	scoped_free char *link = xasprintf("/proc/self/fd/%d", fd);
	scoped_free char *whole = fd >= 0 && search->root_fd < 0 ? realpath(link, NULL) : NULL;
	struct elf_object *object = NULL;
	struct error *err = fd < 0 ? NULL :
				     objects_add(search->objects, fd, whole ? whole : path,
						 search->root_fd, &object);
	search->found = err ? NULL : object;
	if (err)
		error_keep_first(&search->err, err);
}

static void try_mapped(struct search *search, const struct mapped_file *file)
{
	int fd = file ? mapped_file_open(search->pid, file) : -1;
	if (fd >= 0)
		try_file(search, fd, file->path);
	// Look no further: the file that now has its name on disk is not what the process runs.
	search->is_unopenable = file && fd < 0;
	if (search->is_unopenable)
		error_keep_first(&search->err,
				 error_new("cannot open the '%s' that process %u has loaded, which "
					   "is no longer on disk; run weft as root",
					   file->path, search->pid));
}

static void search_mapped(struct search *search, const struct mapped_files *files)
{
	for (const struct mapped_file *file = files->items;
	     file < files->items + files->count && !search->found && !search->is_unopenable; file++)
		if (file->inode && (strcmp(file->path, search->name) == 0 ||
				    library_has_name(basename(file->path), search->name)))
			try_mapped(search, file);
	if (!search->found && !search->is_unopenable)
		try_mapped(search, process_file_by_name(search->pid, files, search->name));
}

static void search_directory(struct search *search, const char *directory, bool for_library)
{
	scoped_fd int directory_fd = for_library ? open_in_root(search->root_fd, directory) : -1;
	scoped_dir DIR *listing = directory_fd < 0 ? NULL : dir_open(directory_fd, ".");
	for (const char *name = search->name; name && !search->found; name = dir_next(listing)) {
		scoped_free char *path = xasprintf("%s/%s", directory, name);
		if (library_has_name(name, search->name))
			try_file(search, open_in_root(search->root_fd, path), path);
	}
}

static void search_directories(struct search *search, const char *list, bool for_library)
{
	scoped_free char *copy = list ? xstrdup(list) : NULL;
	for (char *rest = copy; rest && !search->found;) {
		const char *directory = strsep(&rest, ":");
		size_t skipped = text_has_prefix(directory, "$ORIGIN")	 ? strlen("$ORIGIN") :
				 text_has_prefix(directory, "${ORIGIN}") ? strlen("${ORIGIN}") :
									   0;
		scoped_free char *path = xasprintf("%s%s",
						   skipped && search->origin ? search->origin : "",
						   directory + skipped);
		search_directory(search, *path ? path : ".", for_library);
	}
}

static void search_run_path(void *search, const char *list)
{
	search_directories(search, list, true);
}

static void search_command(struct search *search, const char *command)
{
	scoped_free char *found = command ? program_find(command) : NULL;
	scoped_free char *path = found ? realpath(found, NULL) : NULL;
	scoped_fd int fd = -1;
	Elf *elf = NULL;
	if (path)
		error_destroy(elf_open(open(path, O_PATH | O_CLOEXEC), path, &fd, &elf));
	if (!elf)
		return;
	*strrchr(path, '/') = '\0';
	search->origin = path;
	elf_dynamic_strings(elf, DT_RUNPATH, search_run_path, search);
	elf_dynamic_strings(elf, DT_RPATH, search_run_path, search);
	search->origin = NULL;
	elf_end(elf);
}

/*
 * Searches the dynamic linker's cache. Each path is stored whole among the strings at its end, so
 * there is no need to parse its table.
 */
static void search_cache(struct search *search)
{
	scoped_fd int handle = open_in_root(search->root_fd, "/etc/ld.so.cache");
	scoped_text struct text cache = { 0 };
	if (file_read_handle(handle, 64 * MIB, &cache))
		return;
	struct cursor cursor = cursor_over(cache.data, cache.length);
	for (const char *path; !search->found && (path = cursor_string(&cursor));)
		if (*path == '/' && library_has_name(basename(path), search->name))
			try_file(search, open_in_root(search->root_fd, path), path);
}

static void search_path(struct search *search)
{
	if (*search->name != '/' && search->pid) {
		scoped_fd int process_directory = open_in_proc(search->pid, "cwd");
		try_file(search, openat(process_directory, search->name, O_PATH | O_CLOEXEC),
			 search->name);
	}
	int fd = search->found ?
			 -1 :
			 open_in_root(*search->name == '/' ? search->root_fd : -1, search->name);
	if (fd >= 0)
		try_file(search, fd, search->name);
	else if (!search->found)
		error_keep_first(&search->err, error_os(errno, "cannot open '%s'", search->name));
}

struct error *object_locate(struct elf_objects *objects, const char *name,
			    struct lookup_context from, struct elf_object **ret)
{
	scoped_fd int root_fd = process_open_root(from.pid);
	struct search search = { objects, name, from.pid, root_fd, .found = NULL };
	scoped(mapped_files_destroy) struct mapped_files files = { 0 };
	if (from.pid && !(search.err = mapped_files_read(from.pid, &files)))
		search_mapped(&search, &files);
	if (search.is_unopenable)
		return search.err;
	if (!search.found && strchr(name, '/')) {
		search_path(&search);
	} else if (!search.found) {
		if (!text_has_prefix(name, "lib"))
			search_directories(&search, getenv("PATH"), false);
		search_directories(&search, from.pid ? NULL : getenv("LD_LIBRARY_PATH"), true);
		search_command(&search, from.command);
		search_cache(&search);
		search_directories(&search, USUAL_LIBRARIES, true);
		search_directories(&search, getenv("PATH"), false);
	}
	// The file's directory, or the link that led to it, may be gone. Try its base name alone.
	if (!search.found && (!search.err || search.err->code == ENOENT))
		try_mapped(&search, process_file_by_base_name(from.pid, &files, basename(name)));
	if ((*ret = search.found))
		error_destroy(take_ptr(&search.err));
	else if (!search.err)
		search.err = error_new(
			"'%s' is neither a library nor a program on PATH; give its path%s%s%s",
			name, access(name, F_OK) == 0 ? ", as './" : "",
			access(name, F_OK) == 0 ? name : "", access(name, F_OK) == 0 ? "'" : "");
	return search.err;
}
