/*
 * Makes system calls and calls functions in a stopped process, on one of its threads. Before the
 * thread runs anything, its registers and signal mask are saved on its own stack, and whatever it
 * runs ends in code that restores them. So it finds its way back if the recorder is killed.
 */
#pragma once

#include "record/patch/thread_moves.h"
#include "runtime/shm/agent_request.h"

struct borrowed_thread {
	const struct stopped_process *process;
	struct stopped_thread *thread;
	uint64_t auxv[AUXV_WORDS_MAX]; /* the process's auxiliary vector */
	int64_t rseq_offset;	       /* from the thread's pointer to its rseq area, or 0 */
	uint64_t code;		       /* the address of the code that restores the thread */
	struct code_range vdso;	       /* the vDSO's code, with that code */
	uint64_t frame;		       /* where its state is saved */
	uint64_t signal_mask;
	int progress_signal; /* the one signal that the thread does not block meanwhile, or 0 */
	bool has_run;
	bool has_ended;
};

/* Borrows the process's first thread. Nothing needs giving back after a failure. */
struct error *thread_borrow(const struct stopped_process *process, struct borrowed_thread *ret);
/*
 * Returns whether the thread has yet to find its way back from an earlier recorder that was killed.
 * `agent` is the agent's code, if the process has it.
 */
bool borrowed_was_abandoned(const struct borrowed_thread *borrowed, struct code_range agent);
/* Puts the thread back as it was. */
void thread_give_back(struct borrowed_thread *borrowed);

/*
 * Chooses a `progress_signal`, if there is one that the thread would discard. Call this before the
 * thread runs anything. A trap would be simpler, but would kill the process if the recorder died.
 */
void borrowed_choose_signal(struct borrowed_thread *borrowed);

/* Makes a system call. Returns its result, or a negative errno. */
int64_t borrowed_syscall(struct borrowed_thread *borrowed, long number,
			 const uint64_t arguments[6]);
/*
 * Calls a function that takes one argument, and that sends the `progress_signal` as struct
 * agent_request says. Returns false if the thread has ended.
 */
bool borrowed_call(struct borrowed_thread *borrowed, uint64_t function, uint64_t argument);

/* Returns the value of this type in an auxiliary vector, or 0. */
uint64_t auxv_find(const uint64_t auxv[AUXV_WORDS_MAX], uint64_t type);
