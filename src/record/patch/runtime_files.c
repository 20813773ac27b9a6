#include "record/patch/runtime_files.h"

#include <fcntl.h>

#include "base/path.h"
#include "binary/file_lookup.h"
#include "binary/mapped_files.h"
#include "binary/program_kind.h"

static void add_named(struct kernel_catalog *catalog, const char *name, struct lookup_context from,
		      struct elf_objects *ret)
{
	struct elf_object *object;
	struct error *err = object_locate(&catalog->objects, name, from, &object);
	if (!err)
		*array_push(ret->items, ret->count) = object;
	error_destroy(err);
}

/* Adds the program at `path`, which may make system calls itself, and what it runs on. */
static void add_for_program(struct kernel_catalog *catalog, const char *path,
			    struct lookup_context from, struct elf_objects *ret)
{
	scoped_fd int fd = -1;
	Elf *elf;
	struct error *err = elf_open(open(path, O_PATH | O_CLOEXEC), path, &fd, &elf);
	if (!err) {
		scoped_free char *interpreter = elf_interpreter(elf);
		add_named(catalog, path, from, ret);
		if (interpreter) {
			add_named(catalog, interpreter, from, ret);
			add_named(catalog, "libc", from, ret);
		}
		elf_end(elf);
	}
	error_destroy(err);
}

void runtime_files_find(struct kernel_catalog *catalog, struct elf_objects *ret)
{
	*ret = (struct elf_objects){ 0 };
	const struct catalog_request *request = &catalog->request;
	for (size_t i = 0; i < request->pids->count; i++) {
		scoped_free char *path = xasprintf("/proc/%u/exe", request->pids->items[i]);
		add_for_program(catalog, path,
				(struct lookup_context){ request->pids->items[i], NULL }, ret);
	}
	if (!request->command)
		return;
	scoped_free char *path = program_find(request->command);
	if (path)
		add_for_program(catalog, path, (struct lookup_context){ 0, request->command }, ret);
	// The command may be a script, and its descendants may be any of this system's programs.
	add_for_program(catalog, "/bin/sh", (struct lookup_context){ 0 }, ret);
	size_t probed = catalog->plans.count;
	scoped_free const char **programs = xcalloc(probed, sizeof(*programs));
	size_t count = 0;
	for (size_t i = 0; i < catalog->objects.count && count < probed; i++)
		if (map_get(&catalog->plans, (uintptr_t)catalog->objects.items[i]))
			programs[count++] = catalog->objects.items[i]->path;
	for (size_t i = 0; i < count; i++)
		add_for_program(catalog, programs[i], (struct lookup_context){ 0, programs[i] },
				ret);
}
