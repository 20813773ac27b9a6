/* Builds a recorder's probe table (runtime/shm/probe_table.h) from a catalog's patched sites. */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Appends the table to the empty `ret`. Besides the probes, it has the agent's own sites in each of
 * `runtime_files`, which are the C libraries and dynamic linkers that the processes may have.
 */
struct error *probe_table_build(struct kernel_catalog *catalog,
				const struct elf_objects *runtime_files, uint64_t recorder_id,
				struct text *ret);
