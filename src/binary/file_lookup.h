/*
 * Finds the program or library that a user names in a probe, as the traced processes would find it.
 */
#pragma once

#include "binary/elf_object.h"

/* Says whose view of the file system a name is looked up in. Zeroed, it means weft's own. */
struct lookup_context {
	uint32_t pid;	     /* a process whose loaded files and root directory are used, or 0 */
	const char *command; /* a program whose RUNPATH and RPATH are searched too, or NULL */
};

/*
 * Finds the file that `name` means, adds it to `objects`, and stores it in `*ret`. `name` is a
 * path, a library's short name such as "libc", or a program on PATH. A file that the process
 * `from.pid` has loaded is preferred to whatever is now on disk.
 */
struct error *object_locate(struct elf_objects *objects, const char *name,
			    struct lookup_context from, struct elf_object **ret);
