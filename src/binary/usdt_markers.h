/* The SDT markers that a program or a library was built with. */
#pragma once

#include "binary/elf_object.h"

/* Its strings are the object's. */
struct marker {
	const char *provider;
	const char *name;
	const char *arguments; /* as an assembler has them: "8@%rdi -4@16(%rsp)" */
	uint64_t address;
	uint64_t semaphore; /* or 0 */
};

/* For the caller to free. */
struct marker *markers_read(const struct object *object, size_t *ret_count);
