/*
 * Decides which of a running process's files a name means. The file on disk may have been replaced,
 * renamed or deleted since the process loaded it, so opening the name is not enough.
 */
#pragma once

#include "binary/elf_object.h"
#include "binary/mapped_files.h"

/*
 * Returns the mapped file that a path or a program's name leads to, or led to when the process
 * loaded it, or NULL. The name is tried as the process sees it, and then as weft does.
 */
const struct mapped_file *process_file_by_name(uint32_t pid, const struct mapped_files *files,
					       const char *name);

/* Returns a mapped file whose own name or SONAME is this one, in any directory, or NULL. */
const struct mapped_file *process_file_by_base_name(uint32_t pid, const struct mapped_files *files,
						    const char *base_name);

/*
 * If the process has not loaded this object but has loaded another of the same name or SONAME,
 * opens and returns that other one. Otherwise returns NULL.
 */
struct object *process_file_in_place_of(struct objects *objects, uint32_t pid,
					const struct object *object);
