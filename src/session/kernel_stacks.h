/* From the stacks in a kernel's record to the contexts of its event. */
#pragma once

#include "bpf/memory.h"
#include "session/namer.h"

/* Writes those halves that the trace has. With no record, they are empty. */
char *kernel_stacks_put(char *at, struct namer *namer, unsigned halves,
			const struct kernel_record *record);
