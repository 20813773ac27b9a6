#include "binary/process_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/strings.h"
#include "base/units.h"

/* The most symbolic links to follow, which is also the kernel's limit. */
enum { SYMLINKS_MAX = 40 };

struct lookup {
	uint32_t pid;
	const struct mapped_files *files;
	int root_fd;
	struct text environment; /* the environment that the process started with */
	/* The process's current directory, relative to its root; may be NULL. */
	char *directory;
	char *exec_path;	     /* the path that was passed to execve(); may be NULL */
	struct strings exec_entries; /* what `exec_path` may mean, in entry_path()'s form */
};

static char *read_link(int dir_fd, const char *path)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(dir_fd, path, target, sizeof(target));
	return length > 0 ? xstrndup(target, length) : NULL;
}

static char *proc_path(uint32_t pid, const char *name)
{
	return xasprintf("/proc/%u/%s", pid, name);
}

static char *read_proc_link(uint32_t pid, const char *name)
{
	scoped_free char *path = proc_path(pid, name);
	return read_link(AT_FDCWD, path);
}

static void read_proc_file(uint32_t pid, const char *name, struct text *ret)
{
	scoped_free char *path = proc_path(pid, name);
	file_read(AT_FDCWD, path, 16 * MIB, ret);
}

static char *find_directory(uint32_t pid)
{
	scoped_free char *root = read_proc_link(pid, "root"), *current = read_proc_link(pid, "cwd");
	if (!root || !current || !text_has_prefix(current, root))
		return NULL;
	return xasprintf("/%s", current + strlen(root));
}

static const char *find_variable(struct text *environment, const char *name_and_equals)
{
	const char *all = text_string(environment);
	for (const char *at = all; at < all + environment->length; at += strlen(at) + 1)
		if (text_has_prefix(at, name_and_equals))
			return at + strlen(name_and_equals);
	return NULL;
}

/*
 * Returns the path that was passed to execve(), or NULL. The kernel leaves it on the process's
 * stack, and points to it in the auxiliary vector.
 */
static char *find_exec_path(uint32_t pid)
{
	scoped_text struct text vector = { 0 };
	read_proc_file(pid, "auxv", &vector);
	scoped_free char *memory = proc_path(pid, "mem");
	scoped_fd int fd = open(memory, O_RDONLY | O_CLOEXEC);
	Elf64_auxv_t entry;
	for (size_t at = 0; fd >= 0 && at + sizeof(entry) <= vector.length; at += sizeof(entry)) {
		memcpy(&entry, vector.data + at, sizeof(entry));
		char path[PATH_MAX];
		ssize_t length = entry.a_type == AT_EXECFN ?
					 pread(fd, path, sizeof(path), (off_t)entry.a_un.a_val) :
					 0;
		if (length > 0)
			return xstrndup(path, strnlen(path, length));
	}
	return NULL;
}

static char *join(const char *directory, const char *path)
{
	return *path == '/' || !directory ? xstrdup(path) : xasprintf("%s/%s", directory, path);
}

static char *directory_of(const char *path)
{
	return strchr(path, '/') ? xstrndup(path, basename(path) - path) : xstrdup(".");
}

/*
 * Returns a path as /proc/PID/maps would show it, without following its last part, which need not
 * exist. If that part is a symbolic link, *ret_target is set to the path that it leads to.
 */
static char *entry_path(int root_fd, const char *path, char **ret_target)
{
	scoped_free char *directory = directory_of(path);
	scoped_fd int fd = open_in_root(root_fd, directory);
	scoped_free char *link = xasprintf("/proc/self/fd/%d", fd);
	scoped_free char *shown = fd < 0 ? NULL : read_link(AT_FDCWD, link);
	scoped_free char *target = fd < 0 ? NULL : read_link(fd, basename(path));
	if (ret_target)
		*ret_target = target ? join(directory, target) : NULL;
	return shown ? path_make_absolute(shown, basename(path)) : path_make_absolute("/", path);
}

static const struct mapped_file *find_by_path(const struct mapped_files *files, const char *path)
{
	for (const struct mapped_file *file = files->items; file < files->items + files->count;
	     file++)
		if (file->inode && strcmp(file->path, path) == 0)
			return file;
	return NULL;
}

static const struct mapped_file *find_by_inode(uint32_t pid, const struct mapped_files *files,
					       int fd)
{
	struct stat wanted, mapped;
	if (fstat(fd, &wanted) < 0)
		return NULL;
	for (const struct mapped_file *file = files->items; file < files->items + files->count;
	     file++) {
		scoped_fd int own = file->inode == wanted.st_ino ? mapped_file_open(pid, file) : -1;
		if (own >= 0 && fstat(own, &mapped) == 0 && mapped.st_dev == wanted.st_dev)
			return file;
	}
	return NULL;
}

static const struct mapped_file *find_program(const struct lookup *lookup)
{
	scoped_fd int fd = open_in_proc(lookup->pid, "exe");
	return find_by_inode(lookup->pid, lookup->files, fd);
}

static const struct mapped_file *follow_path(const struct lookup *lookup, int root_fd,
					     const char *path)
{
	scoped_fd int fd = open_in_root(root_fd, path);
	const struct mapped_file *found = find_by_inode(lookup->pid, lookup->files, fd);
	scoped_free char *next = xstrdup(path);
	for (int links = 0; !found && next && links <= SYMLINKS_MAX; links++) {
		scoped_free char *current = take_ptr(&next);
		scoped_free char *entry = entry_path(root_fd, current, &next);
		found = find_by_path(lookup->files, entry);
		if (!found && strings_have(&lookup->exec_entries, entry))
			found = find_program(lookup);
	}
	return found;
}

static const struct mapped_file *follow_in_directories(const struct lookup *lookup,
						       const char *list, const char *name)
{
	scoped_free char *copy = string_copy(list);
	const struct mapped_file *found = NULL;
	for (char *rest = copy; rest && !found;) {
		scoped_free char *path = join(strsep(&rest, ":"), name);
		found = follow_path(lookup, lookup->root_fd, path);
	}
	return found;
}

static const struct mapped_file *follow_name(struct lookup *lookup, const char *name)
{
	if (strchr(name, '/')) {
		scoped_free char *path = join(lookup->directory, name);
		scoped_free char *here = getcwd(NULL, 0), *own_path = join(here, name);
		const struct mapped_file *found = follow_path(lookup, lookup->root_fd, path);
		return found ? found : follow_path(lookup, -1, own_path);
	}
	if (lookup->exec_path && strcmp(basename(lookup->exec_path), name) == 0)
		return find_program(lookup);
	const struct mapped_file *found =
		follow_in_directories(lookup, find_variable(&lookup->environment, "PATH="), name);
	return found ? found : follow_in_directories(lookup, getenv("PATH"), name);
}

const struct mapped_file *process_file_by_name(uint32_t pid, const struct mapped_files *files,
					       const char *name)
{
	scoped_fd int root_fd = process_open_root(pid);
	struct lookup lookup = { pid, files, root_fd, .directory = find_directory(pid),
				 .exec_path = find_exec_path(pid) };
	read_proc_file(pid, "environ", &lookup.environment);
	// The process may have changed its directory since it was started.
	const char *directories[] = { lookup.directory, find_variable(&lookup.environment, "PWD"
											   "=") };
	for (size_t i = 0; lookup.exec_path && i < COUNT_OF(directories); i++) {
		scoped_free char *path = join(directories[i], lookup.exec_path);
		*array_push(lookup.exec_entries.items, lookup.exec_entries.count) =
			entry_path(root_fd, path, NULL);
	}
	const struct mapped_file *found = follow_name(&lookup, name);
	text_destroy(&lookup.environment);
	strings_destroy(&lookup.exec_entries);
	free(lookup.directory);
	free(lookup.exec_path);
	return found;
}

static void keep_name(void *into, const char *name)
{
	string_set(into, name);
}

static char *find_soname(Elf *elf)
{
	char *name = NULL;
	elf_dynamic_strings(elf, DT_SONAME, keep_name, &name);
	return name;
}

static bool has_soname(uint32_t pid, const struct mapped_file *file, const char *name)
{
	scoped_fd int fd = -1;
	Elf *elf = NULL;
	error_destroy(elf_open(mapped_file_open(pid, file), file->path, &fd, &elf));
	scoped_free char *own = elf ? find_soname(elf) : NULL;
	elf_end(elf);
	return string_equal(own, name);
}

const struct mapped_file *process_file_by_base_name(uint32_t pid, const struct mapped_files *files,
						    const char *base_name)
{
	for (const struct mapped_file *file = files->items; file < files->items + files->count;
	     file++)
		if (file->inode && (strcmp(basename(file->path), base_name) == 0 ||
				    has_soname(pid, file, base_name)))
			return file;
	return NULL;
}

struct elf_object *process_file_in_place_of(struct elf_objects *objects, uint32_t pid,
					    const struct elf_object *object)
{
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(pid, &files));
	if (find_by_inode(pid, &files, object->fd))
		return NULL;
	scoped_free char *soname = find_soname(object->elf);
	const struct mapped_file *file =
		process_file_by_base_name(pid, &files, soname ? soname : basename(object->path));
	scoped_fd int root_fd = process_open_root(pid);
	struct elf_object *other = NULL;
	struct error *err = file ? objects_add(objects, mapped_file_open(pid, file), file->path,
					       root_fd, &other) :
				   NULL;
	other = err || other == object ? NULL : other;
	error_destroy(err);
	return other;
}
