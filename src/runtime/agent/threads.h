/*
 * Keeps a thread's row (runtime/libweft/thread_table.h) true to the thread that is using it. A row
 * belongs to a thread pointer, which a new thread can take over from an ended one, and which the
 * child of a vfork borrows from its parent.
 */
#pragma once

#include "runtime/libweft/thread.h"

/* The reasons why another thread may be using a row, so that each event must ask for its id. */
enum sharing {
	SHARING_VFORK = 1,	/* the thread is in vfork, or a clone like it */
	SHARING_CONCURRENT = 2, /* it has cloned a task that runs beside it on its thread pointer */
	SHARING_UNKNOWN = 4,	/* the agent does not see the process's clones */
};

/* Says where the distance from a thread's pointer to its rseq area is, or will be, stored. */
void threads_set_rseq_offset_at(const volatile int64_t *offset);
/* Call this once the C library's system calls have their patches. */
void threads_note_clones_are_seen(void);

/* The slow path of thread_row_enter(). */
bool thread_row_check(struct thread_row *row);

/*
 * Call this before using the calling thread's `row`. Returns false if the row is another thread's,
 * in which case the caller can write no event.
 */
static always_inline bool thread_row_enter(struct thread_row *row)
{
	return likely(row->has_rseq && !row->sharing && *row->tid_at == row->tid) ||
	       thread_row_check(row);
}
