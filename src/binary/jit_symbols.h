/* Reads the names that a JIT compiler gives to its generated code in /tmp/perf-PID.map. */
#pragma once

#include <sys/types.h>

#include "binary/symbol_table.h"

/*
 * Reads a process's perf map into `*ret`. `pid` is the process's ID in its own PID namespace, and
 * `root_fd` is its root directory, or -1 for weft's. Anyone can create the file, so it is trusted
 * only if it belongs to root or to one of the two users in `owners`. Otherwise, or on failure, the
 * table is empty.
 */
void jit_symbols_read(int root_fd, uint32_t pid, const uid_t owners[2], struct symbol_table *ret);
