/*
 * Finds the programs, C libraries and dynamic linkers that the traced processes are likely to have.
 * The agent patches those for itself, to follow forks, execs, seccomp filters and dlopen.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Opens the files in the catalog's `objects`, and lists them in `ret`. The caller frees only
 * `ret->items`.
 */
void runtime_files_find(struct kernel_catalog *catalog, struct elf_objects *ret);
