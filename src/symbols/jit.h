/* The names that a JIT compiler gives its code, in /tmp/perf-PID.map. */
#pragma once

#include "symbols/table.h"

/* pid is the process's own for itself, and root_fd may be -1. A missing file is empty. */
void jit_symbols_read(int root_fd, uint32_t pid, struct symbol_table *ret);
