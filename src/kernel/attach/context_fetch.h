/* Where in the kernel each context is. */
#pragma once

#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"

struct error *context_describe(const struct running_kernel *kernel, enum context context,
			       struct field_fetch *ret);
