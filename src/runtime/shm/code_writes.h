/*
 * The changes that bring a process's code into line with its probes. The agent lists them. In a
 * process that is just starting, or a library that is just being loaded, it also carries them out.
 * Otherwise the recorder does, while all threads are stopped.
 *
 * The writes are in an order in which the program works after any number of them.
 */
#pragma once

#include "runtime/shm/code_window.h"

struct code_write {
	uint64_t address;
	uint64_t size;
	uint8_t bytes[PATCH_SIZE_MAX];
};

/* A thread that is at `from`, or will return there from a signal, must be moved before the writes.
 */
struct code_move {
	uint64_t from;
	uint64_t to;
};

/*
 * Carries out writes through `memory_fd`, which is a process's /proc/PID/mem. None may cross the
 * end of a page. Returns how many were done, and sets errno if that is not all.
 */
size_t code_writes_apply(int memory_fd, const struct code_write *writes, size_t count,
			 uint8_t page[4096]);
