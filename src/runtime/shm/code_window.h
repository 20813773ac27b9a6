/*
 * A window is a short run of x86-64 instructions that a patch moves to a trampoline. The recorder
 * plans windows (patch/), and the agent builds their trampolines (runtime/agent/).
 *
 * Nothing may enter a window except at its start, and its first bytes become one of these:
 *
 *  - a jump to the trampoline;
 *  - a 2-byte jump to an island, which is 5 unused bytes nearby that hold that jump;
 *  - if the window ends with a call, no-ops and a call that ends where the original did. The
 *    return address is then the original's, also on a shadow stack.
 */
#pragma once

#include "runtime/shm/layout.h"

enum {
	WINDOW_INSTRUCTIONS_MAX = 8,
	WINDOW_SIZE_MAX = 32,
	JUMP_SIZE = 5,
	SHORT_JUMP_SIZE = 2,
	/* The most bytes that one patch replaces, which limits a window that ends with a call. */
	PATCH_SIZE_MAX = 16,
};

/* How an instruction has to be rewritten in a trampoline. */
enum moved_kind {
	MOVED_COPY,	     /* it is copied, and any displacement at `field_at` is adjusted */
	MOVED_JUMP,	     /* a direct jump, whose distance begins at `field_at` */
	MOVED_BRANCH,	     /* the same, with the condition code in `detail` */
	MOVED_CALL,	     /* a direct call */
	MOVED_INDIRECT_CALL, /* like MOVED_COPY; `detail` is the offset of its ModR/M byte */
};

struct moved_instruction {
	uint8_t length;
	uint8_t kind;
	uint8_t field_at; /* the offset of a field that is relative to the instruction's end, or 0
			   */
	uint8_t detail;
};

/*
 * A point is a place in a trampoline at which the agent is called. Points are numbered within their
 * window. The point before the instruction that would follow the last one is the window's end.
 */
static inline unsigned point_before(unsigned instruction)
{
	return 2 * instruction;
}

/* Returns the number of the point that is passed only if that jump or branch is taken. */
static inline unsigned point_if_taken(unsigned instruction)
{
	return 2 * instruction + 1;
}

/* Addresses are those that the file was linked for. Unused bytes are zero. */
struct code_window {
	uint32_t start;
	uint32_t island; /* the island's address, or 0 */
	/* The start of another window whose spare bytes hold the island, or 0. */
	uint32_t host;
	uint32_t points; /* a bit for each point that the trampoline has */
	uint8_t size; /* the bytes of the instructions, and of any padding that the patch needs */
	uint8_t count;
	uint8_t island_bytes[JUMP_SIZE + 1]; /* what the island replaces, and an unused byte */
	struct moved_instruction instructions[WINDOW_INSTRUCTIONS_MAX];
	uint8_t bytes[WINDOW_SIZE_MAX];
};

static inline bool window_ends_with_call(const struct code_window *window)
{
	return window->instructions[window->count - 1].kind >= MOVED_CALL;
}

/* Returns how many bytes at the window's start are replaced. */
static inline unsigned window_patch_size(const struct code_window *window)
{
	return window->island		     ? SHORT_JUMP_SIZE :
	       window_ends_with_call(window) ? window->size :
					       JUMP_SIZE;
}

/* Returns the address of an instruction. The index `window->count` gives the last one's end. */
static inline uint32_t window_address_of(const struct code_window *window, unsigned instruction)
{
	uint32_t address = window->start;
	for (unsigned i = 0; i < instruction; i++)
		address += window->instructions[i].length;
	return address;
}

/* Says whether weft can patch code on the kind of machine that it is built for. */
#ifdef __x86_64__
#define MACHINE_CAN_PATCH true
#else
#define MACHINE_CAN_PATCH false
#endif
