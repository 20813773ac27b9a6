/* Finds the file that a user means, as the traced processes see it. */
#pragma once

#include "binary/elf_object.h"
#include "binary/mapped_files.h"

/* From where a name is looked up. All zeros is from here. */
struct viewpoint {
	uint32_t pid;
	const char *command; /* whose own library paths count too */
};

/* name is a path, a library's short name, or a program on PATH. */
struct error *object_locate(struct objects *objects, const char *name, struct viewpoint from,
			    struct object **ret);
