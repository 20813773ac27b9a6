/*
 * Translates between the kernel's names for tracepoints and LTTng's, which differ for some systems.
 * A system is a group of tracepoints, such as "sched".
 */
#pragma once

/* Returns LTTng's name for the kernel's tracepoint `system`:`name`. The caller frees it. */
char *tracepoint_lttng_name(const char *system, const char *name);

/*
 * Returns the kernel's name for the tracepoint that LTTng calls `lttng_name`, and stores its system
 * in `*ret_system`. The caller frees the name. Returns NULL if the two names do not differ.
 */
char *tracepoint_kernel_name(const char *lttng_name, const char **ret_system);
