#include "target/preload_env.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/nearest_name.h"
#include "base/strings.h"
#include "binary/file_lookup.h"
#include "binary/mapped_files.h"

#define CORE_LIBRARY "libweft-compat.so"
#define LTTNG_LIBRARY "liblttng-ust"

static const char *const preload_names[PRELOADS] = { "malloc", "pthread", "functions" };

struct error *option_preloads(void *target, const char *value)
{
	scoped(strings_destroy) struct strings names = { 0 };
	strings_split(&names, value);
	for (size_t i = 0; i < names.count; i++) {
		struct nearest_name nearest = { .typed = names.items[i] };
		int preload = 0;
		for (; preload < PRELOADS && strcmp(names.items[i], preload_names[preload]) != 0;
		     preload++)
			nearest_consider(&nearest, preload_names[preload]);
		if (preload == PRELOADS)
			return nearest_advise(&nearest,
					      error_usage("cannot preload '%s'", names.items[i]),
					      "there are malloc, pthread and functions");
		*(unsigned *)target |= 1U << preload;
	}
	return NULL;
}

/* Removes the last component of an absolute path, in place. */
static char *strip_file_name(char *path)
{
	*strrchr(path, '/') = '\0';
	return path;
}

struct error *preload_find_directory(char **ret)
{
	// The libraries are in the first place once installed, and in the second in a build tree.
	static const char *const places[] = { WEFT_COMPAT_FROM_BINDIR, "../compat" };
	scoped_free char *program = realpath("/proc/self/exe", NULL);
	const char *home = program ? strip_file_name(program) : "";
	for (size_t i = 0; i < COUNT_OF(places); i++) {
		scoped_free char *path = xasprintf("%s/%s/" CORE_LIBRARY, home, places[i]);
		if (!(*ret = realpath(path, NULL)))
			continue;
		strip_file_name(*ret);
		// The dynamic linker has no way of quoting.
		if (!strpbrk(*ret, ":; $"))
			return NULL;
		struct error *err = error_new(
			"the dynamic linker cannot be given the path '%s'; install weft elsewhere",
			*ret);
		free(take_ptr(ret));
		return err;
	}
	return error_new("cannot find '%s/" WEFT_COMPAT_FROM_BINDIR "/" CORE_LIBRARY
			 "'; install weft again",
			 home);
}

struct error *preload_find_agent(char **ret)
{
	scoped_free char *directory = NULL;
	struct error *err = preload_find_directory(&directory);
	scoped_free char *path = err ? NULL : xasprintf("%s/" AGENT_LIBRARY, directory);
	if (path && access(path, R_OK) < 0)
		err = error_os(errno, "cannot read '%s'", path);
	*ret = err ? NULL : take_ptr(&path);
	return err;
}

static void prepend(const char *name, const char *list, variable_setter *set, void *argument)
{
	const char *outer = getenv(name);
	scoped_free char *value = outer && *outer ? xasprintf("%s:%s", list, outer) : xstrdup(list);
	set(argument, name, value);
}

struct error *preload_set_variables(const struct preload_options *choice, variable_setter *set,
				    void *argument)
{
	scoped_free char *directory = NULL;
	struct error *err = choice->keeps_lttng && !choice->preloads && !choice->loads_agent ?
				    NULL :
				    preload_find_directory(&directory);
	if (!directory)
		return err;
	if (!choice->keeps_lttng)
		prepend("LD_LIBRARY_PATH", directory, set, argument);
	scoped_text struct text list = { 0 };
	for (int preload = 0; preload < PRELOADS; preload++)
		if (choice->preloads >> preload & 1)
			text_printf(&list, "%s%s/libweft-%s.so", list.length ? ":" : "", directory,
				    preload_names[preload]);
	if (choice->loads_agent)
		text_printf(&list, "%s%s/" AGENT_LIBRARY, list.length ? ":" : "", directory);
	if (!list.length)
		return NULL;
	prepend("LD_PRELOAD", text_string(&list), set, argument);
	// AddressSanitizer would end a program in which it is not the first library.
	prepend("ASAN_OPTIONS", "verify_asan_link_order=0", set, argument);
	return NULL;
}

bool process_has_real_lttng(uint32_t pid)
{
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(pid, &files));
	for (const struct mapped_file *file = files.items; file < files.items + files.count;
	     file++) {
		const char *name = basename(file->path);
		if (!text_has_prefix(name, LTTNG_LIBRARY ".so") &&
		    !text_has_prefix(name, LTTNG_LIBRARY "-tracepoint.so"))
			continue;
		scoped_free char *core = xasprintf("/proc/%u/root%.*s" CORE_LIBRARY, pid,
						   (int)(name - file->path), file->path);
		return access(core, F_OK) < 0;
	}
	return false;
}

size_t processes_with_real_lttng(uint32_t *ret_first)
{
	size_t count = 0;
	scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc");
	for (uint32_t pid; (pid = dir_next_id(listing));) {
		if (process_has_real_lttng(pid) && !count++)
			*ret_first = pid;
	}
	return count;
}

static bool section_names_lttng(Elf *elf, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, name, &header);
	const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	return data && data->d_buf &&
	       memmem(data->d_buf, data->d_size, LTTNG_LIBRARY, strlen(LTTNG_LIBRARY));
}

bool program_uses_lttng(const char *path)
{
	scoped_fd int fd = -1;
	Elf *elf;
	struct error *err = elf_open(open(path, O_PATH | O_CLOEXEC), path, &fd, &elf);
	GElf_Shdr header;
	bool does = !err && (section_names_lttng(elf, ".dynstr") ||
			     elf_find_section(elf, "lttng_ust_tracepoints", &header));
	if (!err)
		elf_end(elf);
	error_destroy(err);
	return does;
}
