/* Reads what the agent must know of its thread before it does anything else. */
#pragma once

#include <stdbool.h>

struct own_status {
	unsigned threads;
	unsigned seccomp_filters;
};

/*
 * Reads /proc/thread-self/status, with only such system calls as the dynamic linker makes too.
 * Returns false if it cannot.
 */
bool own_status_read(struct own_status *ret);
