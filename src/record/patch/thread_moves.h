/*
 * Moves stopped threads out of the code that is about to change. A thread can also be there in a
 * signal frame, to which it will return once its handler ends.
 */
#pragma once

#include "record/patch/stopped_process.h"
#include "runtime/shm/code_writes.h"

/*
 * Applies the moves, and returns whether it could. `first_stack_top` is an address above the frames
 * of the process's first thread.
 */
bool threads_move(struct stopped_process *process, const struct code_move *moves, size_t count,
		  uint64_t first_stack_top);
