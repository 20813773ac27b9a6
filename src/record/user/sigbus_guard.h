/*
 * Makes it safe to map a file that someone else can truncate. At the first SIGBUS in a guarded
 * range, the whole range becomes private zeros and the access goes on.
 */
#pragma once

#include <signal.h>
#include <stddef.h>

struct guard {
	char *start;
	size_t size;
	volatile sig_atomic_t tripped;
	struct guard *next;
};

/* For the main thread only. The guard must stay where it is. */
void guard_add(struct guard *guard, void *start, size_t size);
/* Also unmaps the range. Does nothing to a zeroed guard. */
void guard_remove(struct guard *guard);
