/*
 * Makes it safe to map a file that someone else can truncate. At the first SIGBUS in a guarded
 * range, the whole range becomes private zeros and the access goes on.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct sigbus_guard {
	char *start;
	size_t size;
	_Atomic bool tripped; /* the range has been replaced by zeros */
	struct sigbus_guard *next;
};

/*
 * Guards the mapping of `size` bytes at `start`. Only the main thread may call this, and `guard`
 * must not be moved afterwards.
 */
void sigbus_guard_add(struct sigbus_guard *guard, void *start, size_t size);
/* Stops guarding the range, and unmaps it. Does nothing to a zeroed guard. */
void sigbus_guard_remove(struct sigbus_guard *guard);
