/* The names that a JIT compiler gives its code, in /tmp/perf-PID.map. */
#pragma once

#include <sys/types.h>

#include "binary/symbol_table.h"

/*
 * pid is the process's own for itself, and root_fd may be -1. Anyone can create that file, so it is
 * believed only if it belongs to root or to one of two owners. Otherwise it is taken to be empty.
 */
void jit_symbols_read(int root_fd, uint32_t pid, const uid_t owners[2], struct symbol_table *ret);
