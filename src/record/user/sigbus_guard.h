/*
 * Makes it safe to map a file that someone else can truncate. At the first SIGBUS in a guarded
 * range, the whole range becomes private zeros and the access goes on.
 */
#pragma once

#include <signal.h>
#include <stddef.h>

struct sigbus_guard {
	char *start;
	size_t size;
	volatile sig_atomic_t tripped;
	struct sigbus_guard *next;
};

/* For the main thread only. The guard must stay where it is. */
void sigbus_guard_add(struct sigbus_guard *guard, void *start, size_t size);
/* Also unmaps the range. Does nothing to a zeroed guard. */
void sigbus_guard_remove(struct sigbus_guard *guard);
