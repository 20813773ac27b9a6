/* Tells recorders where this process's code is, for unwinding. All of it is safe in signal
 * handlers. */
#pragma once

#include <elf.h>

#include "runtime/shm/buffer.h"

struct code_mapping {
	const struct mapping_entry *entry;
	const char *path;	  /* whole */
	uint64_t file_start;	  /* where its file's beginning is mapped */
	const Elf64_Ehdr *header; /* with the program's headers after it; or NULL */
};

typedef void mapping_visitor(void *argument, const struct code_mapping *mapping);
void mappings_visit(mapping_visitor *visit, void *argument);

/* Has the next mappings_report() look again. */
void mappings_invalidate(void);

/* Before a stack is written. Nearly always there is nothing to do. It needs thread_enter() first.
 */
void mappings_report(void);
