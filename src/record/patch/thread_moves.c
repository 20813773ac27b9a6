#include "record/patch/thread_moves.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/units.h"

/* How far a stack is searched if its top is not known, as for a signal stack or a fibre's. */
#define FOREIGN_STACK_MAX MIB
#define OWN_STACK_MAX (1024 * MIB)

enum { CHUNK_WORDS = 8192, STACKS_MAX = 64, SIGNAL_FRAME_MAX = 16384 };

/* A signal frame has the saved %rsp, %rip and flags, and then a word with cs, gs, fs and ss. */
enum { SP_BEFORE = 3, IP_BEFORE = 2 };

struct mover {
	struct stopped_process *process;
	struct map moves; /* maps each `from` to its `to` */
	const struct code_range *ranges;
	size_t range_count;
	uint64_t *words;
	bool has_failed;
	bool has_found; /* a thread is in one of the `ranges` */
};

/* Notes a place at which a thread will go on. Returns where it must be moved to, or 0. */
static uint64_t visit_place(struct mover *mover, uint64_t ip)
{
	for (size_t i = 0; i < mover->range_count; i++)
		mover->has_found |= code_range_has(mover->ranges[i], ip);
	return (uintptr_t)map_get(&mover->moves, ip);
}

/* The stacks that one thread has frames on. */
struct thread_stacks {
	/* The top of its own stack if it is the first thread, and the top if it is not. */
	uint64_t tops[2];
	uint64_t pointers[STACKS_MAX];
	size_t count;
};

static uint64_t end_of_stack(const struct thread_stacks *stacks, uint64_t sp)
{
	uint64_t end = UINT64_MAX;
	for (size_t i = 0; i < COUNT_OF(stacks->tops); i++)
		if (stacks->tops[i] - sp < OWN_STACK_MAX)
			end = MIN(end, stacks->tops[i]);
	return end == UINT64_MAX ? sp + FOREIGN_STACK_MAX : end;
}

static void add_stack(struct thread_stacks *stacks, uint64_t sp)
{
	for (size_t i = 0; i < stacks->count; i++)
		if (stacks->pointers[i] == sp)
			return;
	if (stacks->count < STACKS_MAX)
		stacks->pointers[stacks->count++] = sp;
}

static void search_stack(struct mover *mover, pid_t tid, struct thread_stacks *stacks, uint64_t sp)
{
	uint64_t end = end_of_stack(stacks, sp), at = sp & ~UINT64_C(7);
	// The interrupted code's stack pointer, if it is so close that it should be on this stack.
	uint64_t expected = 0;
	const uint64_t *words = mover->words;
	// Unlike /proc/PID/mem, this call stops at a guard page.
	for (uint64_t count; at < end; at += 8 * (count - SP_BEFORE)) {
		size_t size = MIN(8 * (size_t)CHUNK_WORDS, end - at);
		ssize_t read = process_vm_readv(tid, &(struct iovec){ mover->words, size }, 1,
						&(struct iovec){ (void *)(uintptr_t)at, size }, 1,
						0);
		if ((count = MAX(read, 0) / 8) <= SP_BEFORE)
			break;
		for (size_t i = SP_BEFORE; i < count; i++) {
			if (words[i] != SIGNAL_FRAME_SELECTORS)
				continue;
			uint64_t to = visit_place(mover, words[i - IP_BEFORE]);
			mover->has_failed |= to &&
					     !process_poke(mover->process, at + 8 * (i - IP_BEFORE),
							   &to, sizeof(to));
			// A handler on a signal stack has interrupted code on another stack.
			uint64_t outer = words[i - SP_BEFORE];
			if (outer - (at + 8 * i) > SIGNAL_FRAME_MAX)
				add_stack(stacks, outer);
			else
				expected = MAX(expected, outer);
		}
	}
	// That other stack can also lie just beyond this one's end.
	if (expected > at)
		add_stack(stacks, expected);
}

static void search_threads(struct mover *mover, uint64_t first_stack_top)
{
	mover->words = xcalloc(CHUNK_WORDS, sizeof(uint64_t));
	for (size_t i = 0; i < mover->process->count; i++) {
		struct stopped_thread *thread = &mover->process->threads[i];
		struct user_regs_struct *registers = &thread->registers;
		uint64_t to = visit_place(mover, registers->rip);
		if (to) {
			registers->rip = to;
			mover->has_failed |= ptrace(PTRACE_SETREGS, thread->tid, 0L, registers) < 0;
		}
		struct thread_stacks stacks = { { first_stack_top, registers->fs_base },
						{ registers->rsp },
						1 };
		for (size_t k = 0; k < stacks.count; k++)
			search_stack(mover, thread->tid, &stacks, stacks.pointers[k]);
	}
	free(mover->words);
}

bool threads_move(struct stopped_process *process, const struct code_move *moves, size_t count,
		  uint64_t first_stack_top)
{
	struct mover mover = { .process = process };
	for (size_t i = 0; i < count; i++)
		map_put(&mover.moves, moves[i].from, (void *)(uintptr_t)moves[i].to);
	if (count)
		search_threads(&mover, first_stack_top);
	map_destroy(&mover.moves, NULL);
	return !mover.has_failed;
}

bool threads_are_in(struct stopped_process *process, const struct code_range *ranges, size_t count,
		    uint64_t first_stack_top)
{
	struct mover mover = { process, .ranges = ranges, .range_count = count };
	search_threads(&mover, first_stack_top);
	return mover.has_found;
}
