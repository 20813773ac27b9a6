/*
 * Maps, reads and writes this process's code. Writes go through /proc/self/mem, so that no page is
 * ever both writable and executable. Only where the kernel forbids that does the agent change a
 * page's protection for a moment.
 */
#pragma once

#include "runtime/shm/code_writes.h"

/* Gives access to this process's own code, from code_memory_open() to code_memory_close(). */
struct code_memory {
	int fd;	    /* /proc/self/mem, or negative */
	char *copy; /* a scratch buffer with a copy of some code */
	uint64_t copy_address;
	size_t copy_size;
};

/* Returns false if there is no memory. */
bool code_memory_open(struct code_memory *memory);
void code_memory_close(struct code_memory *memory);

/* Returns whether the `size` bytes at `address` can be read, and equal `expected`. */
bool code_memory_equals(struct code_memory *memory, uint64_t address, const uint8_t *expected,
			size_t size);

/*
 * Maps `size` executable bytes from which a jump reaches all of `low` to `high`. Returns their
 * address, or 0.
 */
uint64_t code_memory_map_near(uint64_t low, uint64_t high, size_t size);

/* Fills memory from code_memory_map_near(). Returns whether it could. */
bool code_memory_fill(const struct code_memory *memory, uint64_t address, const void *bytes,
		      size_t size);
/* Carries out writes to code that no other thread is running. Returns whether it could. */
bool code_memory_write(struct code_memory *memory, const struct code_write *writes, size_t count);
