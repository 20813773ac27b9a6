/*
 * Reads where this process's code is mapped, from /proc, and reports that to recorders, which need
 * it to unwind and name stacks. Every function is safe in signal handlers.
 */
#pragma once

#include <elf.h>

#include "runtime/shm/buffer.h"

/* One executable mapping. Its pointers are valid only during the visitor's call. */
struct code_mapping {
	const struct mapping_entry *entry;
	const char *path;    /* the full path, which `entry` may have truncated */
	uint64_t file_start; /* the address at which the start of the file is mapped */
	uint64_t file_inode; /* the inode that is mapped at `file_start`, which may be another's */
	/* A copy of the ELF header and the program headers after it, or NULL. */
	const Elf64_Ehdr *header;
	bool is_shared; /* a write to the mapping would reach the file */
};

typedef void mapping_visitor(void *argument, const struct code_mapping *mapping);
/* Calls `visit` for each executable mapping of this process. */
void mappings_visit(mapping_visitor *visit, void *argument);

/* Makes the next mappings_report() read the mappings again, since code may have been loaded. */
void mappings_invalidate(void);

/*
 * Writes the code mappings to the log of each recorder, unless those logs are up to date, as they
 * nearly always are. Call this after thread_enter(), and before writing a stack.
 */
void mappings_report(void);
