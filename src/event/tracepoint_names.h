/* The kernel's names for tracepoints, and LTTng's where they differ. The caller frees each. */
#pragma once

char *tracepoint_lttng_name(const char *system, const char *name);
/* Returns NULL if the kernel has the same name for it. */
char *tracepoint_kernel_name(const char *lttng_name, const char **ret_system);
