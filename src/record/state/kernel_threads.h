/*
 * The thread names that have been written to the open chunk or snapshot for its kernel events.
 * Every kernel record carries its thread's name, so this table only avoids writing a name twice,
 * and starts empty in each chunk or snapshot.
 */
#pragma once

#include "output/output.h"
#include "symbolize/address_spaces.h"

/* Set `output` and `spaces`, and zero the rest. */
struct kernel_threads {
	struct output *output;
	struct address_spaces *spaces; /* supplies the names of processes */

	struct map by_writer;
	/* How many threads were left when kernel_threads_sweep() last dropped any. */
	size_t kept_count;
};

/* Empties the table and frees its memory. The table can still be used afterwards. */
void kernel_threads_clear(struct kernel_threads *threads);

/*
 * Notes that the thread `writer` had the name `comm` in an event at `time`. The name is written to
 * the open chunk or snapshot, unless it is there already.
 */
void kernel_threads_use(struct kernel_threads *threads, uint64_t writer, const char comm[NAME_SIZE],
			uint64_t time);

/*
 * If the table has grown large, drops the threads that have had no event in the NAME_EXPIRY_PERIOD
 * before the time `horizon`. A reader forgets a name after that long a silence, so such a thread's
 * next event must write its name again in any case.
 */
void kernel_threads_sweep(struct kernel_threads *threads, uint64_t horizon);
