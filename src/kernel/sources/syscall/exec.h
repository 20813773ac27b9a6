/* The program that runs during an exec. */
#pragma once

#include "kernel/sources/syscall/call_blocks.h"

/* Queues the program that runs in the middle of an exec, if any of the calls needs it. */
struct error *exec_program_attach(struct syscall_builder *builder, const struct traced_call *calls,
				  size_t count);
