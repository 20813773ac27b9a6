/*
 * Where a thread's cache is kept in the agent (runtime/agent/), which is a build of libweft without
 * libc. The agent can be put into a running process, so it cannot have thread-local variables, and
 * keeps a row for each thread pointer instead. thread.h includes this file.
 */
#pragma once

/* The lowest addresses of an alternate signal stack, from which the agent would overflow it. */
struct tight_stack {
	uint64_t low, size;
};

struct thread_row {
	struct thread cache;
	struct thread_row *next; /* the next row in the same hash bucket */
	char *pointer;		 /* the thread pointer, which is NULL early in a static program */
	int error_number;	 /* the agent's own errno */
	bool has_rseq;
	/* The row is a stand-in, since there was no memory for the thread's own. */
	bool is_missing;

	/* runtime/agent/threads.c explains the next three members. */
	uint8_t sharing;
	uint32_t tid;
	const volatile uint32_t *tid_at;
	struct stack_page *stack_page;

	/*
	 * The alternate signal stack that the kernel last reported, and the one that the thread
	 * last asked for. Either may be in force, since the request can fail, or be yet to come.
	 */
	struct tight_stack reported_stack, requested_stack;
	/*
	 * The session that was the newest when the agent last read the thread's signal stack and
	 * restrictions from the kernel. A new session makes it read them again.
	 */
	const struct session *checked_at;

	struct hidden_preload *_Atomic hidden_preload; /* see runtime/agent/exec_environment.h */
};

/* Returns the calling thread's row, and adds one if there is none. */
__attribute__((const)) struct thread_row *this_thread_row(void);

#define this_thread (this_thread_row()->cache)

static always_inline char *thread_pointer(void)
{
	return this_thread_row()->pointer;
}

/* Returns an address above the frames of any thread but the first, and near its descriptor. */
static always_inline uintptr_t thread_locals_address(void)
{
	return (uintptr_t)thread_pointer();
}
