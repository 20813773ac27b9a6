/*
 * The thread names that the open part of a recording has been given for its kernel events. Every
 * kernel record carries its thread's name, so this table only avoids writing a name twice, and
 * starts empty in each part.
 */
#pragma once

#include "output/output.h"
#include "symbolize/address_spaces.h"

/* Set `output` and `spaces`, and zero the rest. */
struct kernel_threads {
	struct output *output;
	struct address_spaces *spaces; /* supplies the names of processes */

	struct map by_writer;
	size_t kept_count; /* how many threads were left when silent ones were last dropped */
};

/* Empties the table and frees its memory. The table can still be used afterwards. */
void kernel_threads_clear(struct kernel_threads *threads);

/*
 * Notes that the thread `writer` had the name `comm` in an event at `time`. The name is written to
 * the open part unless the part already has it.
 */
void kernel_threads_use(struct kernel_threads *threads, uint64_t writer, const char comm[NAME_SIZE],
			uint64_t time);

/*
 * If the table has grown large, drops the threads that had been silent for so long at `horizon`
 * that their next event must write their names again in any case.
 */
void kernel_threads_sweep(struct kernel_threads *threads, uint64_t horizon);
