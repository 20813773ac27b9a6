/* From the stacks in a kernel's record to the contexts of its event. */
#pragma once

#include "bpf/shared_memory.h"
#include "record/state/state_store.h"

/* Writes those halves that the trace has. With no record, they are empty. */
char *kernel_stacks_put(char *at, struct state_store *state, unsigned kinds,
			const struct kernel_record *record);
