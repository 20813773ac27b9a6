/*
 * LTTng's events about a process's files, by which readers find the source lines of addresses. They
 * come from /proc, and not from the dynamic linker, so no lock is taken and all is safe in signal
 * handlers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Writes the state, unless this process's sessions all have it, or none wants it. */
void statedump_write_if_needed(void);

/* Tells the sessions of the files that have come or gone. */
void statedump_rescan(void);

struct code_range {
	uintptr_t start;
	uintptr_t end;
};

/* Tells the sessions of the file that has this address, if that is new. Empty if no file has. */
struct code_range statedump_report_code(const void *code);
