/*
 * How a recorder calls the agent in a process that it has stopped. It puts a request at the top of
 * a stack in that process, and runs the agent's ELF entry point with the request's address in %rdi.
 * The entry point changes only the general registers that a C function may.
 */
#pragma once

#include <limits.h>

#include "runtime/shm/code_writes.h"

enum { AUXV_WORDS_MAX = 128 };

/*
 * A thread that a recorder has borrowed has this signal blocked. The agent never blocks it for
 * itself, so that a later recorder can tell the two cases apart. C libraries reserve the signal, so
 * no program's sigfillset() has it, and it has no handler that runs on an alternate stack.
 */
enum { BORROWER_SIGNAL = 32 };

enum agent_status {
	AGENT_SILENT, /* the agent has not answered */
	AGENT_DONE,
	AGENT_BUSY, /* a stopped thread is in the middle of patching a library */
	AGENT_CONFINED,
	AGENT_CANNOT_JOIN, /* the recorder's files in the run directory are out of reach */
	AGENT_CANNOT_READ, /* /proc is out of reach, or there is no memory */
};

struct agent_request {
	/* The address of a struct probe_table to start tracing by, or 0. The agent unmaps it. */
	uint64_t table;
	uint64_t ended_recorder; /* the id of a recorder whose patches are to be removed, or 0 */
	/*
	 * A signal that the process ignores, or 0. The agent sends it to its thread with tkill() as
	 * it begins and as it ends, so that the recorder need not stop it at the system calls
	 * between.
	 */
	uint64_t progress_signal;
	/* No thread was in the agent when the process stopped, or in a signal handler called from
	 * it. */
	uint64_t agent_was_idle;

	/* The next members are for an agent that has just been put into the process. */
	uint64_t auxv[AUXV_WORDS_MAX];
	/* The distance from each thread's pointer to its rseq area, or 0 if that is not known. */
	int64_t rseq_offset;
	uint64_t rseq_offset_at; /* where the C library will store that distance, or 0 */
	char rundir[PATH_MAX];

	/* The agent answers in the remaining members. The arrays last until the next request. */
	uint64_t status;
	uint64_t writes, write_count;
	uint64_t moves, move_count;
	uint64_t refused_count; /* how many sites cannot be patched */
	uint64_t first_refusal; /* the patch_refusal_detail() of the first */
};
