/* Knows where the kernel keeps the value of each context, such as vpid or uid, for a task. */
#pragma once

#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"

/*
 * Sets `ret` to the fetch of `context` for the task that the program's register TASK points to.
 * Returns an error if this kernel was built without the context.
 */
struct error *context_describe(const struct running_kernel *kernel, enum context context,
			       struct field_fetch *ret);
