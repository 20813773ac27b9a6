/*
 * Chooses the windows (runtime/shm/code_window.h) of one file. Windows never overlap, and one that
 * has been chosen can only grow at its end.
 */
#pragma once

#include "patch/code_map.h"
#include "runtime/shm/code_window.h"

/* The kinds of window, from the simplest to the last resort. */
enum window_method {
	WINDOW_JUMP,
	WINDOW_CALL,
	WINDOW_ISLAND_IN_PADDING,
	WINDOW_ISLAND_IN_HOST, /* a neighbour is moved too, only to make room for the island */
	WINDOW_METHODS,
};

/* Set `map`, and zero the rest. */
struct window_set {
	struct code_map *map;
	struct code_window *items; /* in the order in which they were chosen */
	size_t count;
	struct map by_instruction; /* the index of each moved instruction's window, plus 1 */
};

/*
 * Returns the window that has the instruction at `address`, and makes one by `method` if there is
 * none. Returns NULL if that is not possible. The result is valid until the next call.
 */
struct code_window *window_set_cover(struct window_set *set, uint32_t address,
				     enum window_method method);

/* Returns the address of the instruction that ends at `address`, or 0 if none is known to. */
uint32_t instruction_before(const struct code_map *map, uint32_t address);
