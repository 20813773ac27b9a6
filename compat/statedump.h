/*
 * Emits LTTng's state dump and its library events, which describe the files that a process has
 * loaded, so that readers can find the source lines of addresses. The facts come from /proc, and
 * not from the dynamic linker, so no lock is taken and every function is safe in signal handlers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Writes the state dump, unless this process's recorders already have it, or none selects it. */
void statedump_write_if_needed(void);

/*
 * Reports to the recorders the files that have been loaded or unloaded since the process's mappings
 * were last read.
 */
void statedump_rescan(void);

struct code_range {
	uintptr_t start;
	uintptr_t end;
};

/*
 * Reports to the recorders the file that contains the address `code`, if that file is new. Returns
 * the file's range of addresses, or an empty range if the address is in no known file.
 */
struct code_range statedump_report_code(const void *code);
