/* Builds the trampoline of a window, and the jumps that lead to it. */
#pragma once

#include "runtime/agent/points.h"
#include "runtime/shm/code_writes.h"

/* A window that has a trampoline in this process. Its code may or may not be patched. */
struct live_window {
	struct code_window window;
	uint64_t trampoline;
	struct point *points; /* one for each bit in `window.points` */
	/* Where each instruction's code begins in the trampoline, with the point before it. */
	uint16_t offsets[WINDOW_INSTRUCTIONS_MAX];
	uint32_t users; /* how many sites of living sessions need the window */
	/* What the process's memory was last found to have. */
	bool is_patched, island_is_patched, is_foreign;
};

static inline struct point *live_window_point(const struct live_window *live, unsigned number)
{
	return live->points + __builtin_popcount(live->window.points & ((1U << number) - 1));
}

/* Code that is being put together at `bytes`, to run at `address`. */
struct code_buffer {
	uint8_t *bytes;
	uint64_t address;
	size_t size;
};

/* The bytes that code_buffer_begin() adds. */
enum { CODE_HEADER_SIZE = 16 };

/* Returns the most bytes that trampoline_build() adds for this window. */
size_t trampoline_size_max(const struct code_window *window);

/* Begins an empty buffer with what its trampolines share. */
void code_buffer_begin(struct code_buffer *code);

/*
 * Appends the trampoline of a window whose `window` and `points` are set, and fills in the rest.
 * `bias` is what the process adds to the file's addresses.
 */
void trampoline_build(struct code_buffer *code, struct live_window *live, uint64_t bias);

/* Returns the write that patches the window's own bytes, or with `is_patched` false restores them.
 */
struct code_write window_write(const struct live_window *live, uint64_t bias, bool is_patched);
/* Returns the same for the window's island. */
struct code_write island_write(const struct live_window *live, uint64_t bias, bool is_patched);
