/*
 * Reads an exec's path and arguments when they were not paged in at its entry. A successful exec
 * destroys the memory that they were in, so they cannot be read again at the exit, as other calls'
 * strings are.
 *
 * From Linux 6.10, a program reads them at sched_prepare_exec, when the kernel has paged them in
 * and the old program is still whole. On older kernels the exit reads them from the new program's
 * stack, and a program at sched_process_exec notes which of them the kernel has replaced there.
 */
#pragma once

#include "kernel/sources/syscall/call_blocks.h"

/* Queues the program that runs in the middle of an exec, if any of `calls` needs it. */
struct error *exec_program_attach(struct syscall_builder *builder, const struct traced_call *calls,
				  size_t count);
