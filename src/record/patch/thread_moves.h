/*
 * Moves stopped threads out of the code that is about to change. A thread can also be there in a
 * signal frame, to which it will return once its handler ends.
 */
#pragma once

#include "record/patch/stopped_process.h"
#include "runtime/shm/code_writes.h"

/* A signal frame has this word two words after its %rip. It holds cs, gs, fs and ss. */
#define SIGNAL_FRAME_SELECTORS UINT64_C(0x002b000000000033)

/*
 * Applies the moves, and returns whether it could. `first_stack_top` is an address above the frames
 * of the process's first thread.
 */
bool threads_move(struct stopped_process *process, const struct code_move *moves, size_t count,
		  uint64_t first_stack_top);

struct code_range {
	uint64_t start, end;
};

static inline bool code_range_has(struct code_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

/* Returns whether any thread is in one of the ranges, or may return there from a signal handler. */
bool threads_are_in(struct stopped_process *process, const struct code_range *ranges, size_t count,
		    uint64_t first_stack_top);
