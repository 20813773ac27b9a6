/*
 * Decides which of a running process's loaded files a name means. The file on disk may have been
 * replaced, renamed or deleted since the process loaded it, so opening the name is not enough.
 */
#pragma once

#include "binary/elf_object.h"
#include "binary/mapped_files.h"

/*
 * Finds which of `files`, the mappings of process `pid`, is meant by `name`, a path or a program's
 * name. A file matches if the name leads to it now, or did when the process loaded it. The name is
 * resolved as the process sees it, and then as weft does. Returns NULL if no file matches.
 */
const struct mapped_file *process_file_by_name(uint32_t pid, const struct mapped_files *files,
					       const char *name);

/*
 * Returns the first of `files`, in any directory, whose file name or SONAME is `base_name`, or
 * NULL.
 */
const struct mapped_file *process_file_by_base_name(uint32_t pid, const struct mapped_files *files,
						    const char *base_name);

/*
 * If process `pid` has not loaded `object`, but has loaded another file with the same name or
 * SONAME, adds that other file to `objects` and returns it. Otherwise returns NULL.
 */
struct elf_object *process_file_in_place_of(struct elf_objects *objects, uint32_t pid,
					    const struct elf_object *object);
