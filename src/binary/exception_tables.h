/*
 * Lists what a file's exception tables say of its code: the extent of each function, or separate
 * part of one, and the landing pads at which the unwinder resumes it. The file may be hostile.
 */
#pragma once

#include "binary/elf_object.h"

struct landing_pad {
	uint64_t function; /* the start of the code from whose calls the unwinder comes */
	uint64_t address;
};

struct exception_tables {
	struct address_range *functions; /* in the order of .eh_frame */
	size_t function_count;
	struct landing_pad *pads;
	size_t pad_count;
};

/*
 * Reads .eh_frame and the tables that it points to. Returns false if any of that cannot be
 * understood, so that a landing pad may be missing. The caller destroys `ret` in either case.
 */
bool exception_tables_read(const struct elf_object *object, struct exception_tables *ret);
void exception_tables_destroy(struct exception_tables *tables);
