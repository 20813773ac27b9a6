/*
 * The namespaces that decide this process's ids and times. Each look in /proc takes many
 * microseconds, so the steps of joining a recorder share one reading.
 */
#pragma once

#include "runtime/shm/proc.h"

/* A zeroed struct has yet to be read. */
struct own_namespaces {
	bool is_read;
	uint32_t pid_ns; /* 0 if it is unknown */
	/*
	 * How far the time namespace's clocks are ahead of the kernel's. If that could not be read,
	 * `monotonic` is TIME_OFFSET_UNKNOWN.
	 */
	struct time_offsets offsets;
};

#define TIME_OFFSET_UNKNOWN INT64_MIN

/* Reads the namespaces, unless `own` has them already. Returns `own`. */
static inline const struct own_namespaces *own_namespaces_read(struct own_namespaces *own)
{
	if (!own->is_read) {
		*own = (struct own_namespaces){ true, proc_namespace(0, "pid"),
						.offsets.monotonic = TIME_OFFSET_UNKNOWN };
		proc_time_offsets(&own->offsets);
	}
	return own;
}
