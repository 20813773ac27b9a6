/*
 * The names of the threads that write to one buffer. Events do not carry names, so each part of a
 * recording gets the names of exactly those threads that have events in it.
 *
 *  - A thread announces its name at its first event. libweft makes no system call after that, so
 * the store finds later names by polling /proc.
 *  - A thread stays in the store while it lives, and after that while a ring holds its events.
 *  - A thread that has events and whose name cannot be found is counted as unnamed.
 */
#pragma once

#include "record/common/timebase.h"
#include "symbolize/symbolizer.h"

/* Set the first three members, and zero the rest. */
struct app_threads {
	const struct symbolizer *symbolizer; /* says which part is being written, and where */
	const struct timebase *timebase;
	uid_t uid;

	struct map by_writer;		   /* by writer */
	size_t next_slot;		   /* of that map, where the next poll begins */
	uint64_t next_search;		   /* for threads in other PID namespaces */
	uint64_t renamed_at[RENAME_SLOTS]; /* as a buffer's header has it */
	size_t find_ended_calls;
	bool needs_search;
	bool has_nameless;
};

void app_threads_destroy(struct app_threads *threads);

/* Takes a name that a thread has announced. Taking it twice does no harm. */
void app_threads_add(struct app_threads *threads, const struct name_entry *entry);
/* Call this before writing a thread's event. It puts the thread's names into the current part. */
void app_threads_use(struct app_threads *threads, uint64_t writer);
/* Call this when the rings have been read to their ends. It looks up or counts missing names. */
void app_threads_complete(struct app_threads *threads);

/* Looks for new names. Each call takes the next hundred or so threads, so that it is quick. */
void app_threads_poll(struct app_threads *threads);

/*
 * Notes which threads have ended, and returns how many threads and former names a sweep could drop.
 * A process that its parent has yet to reap is found by a later call, or with checks_zombies by
 * this.
 */
size_t app_threads_find_ended(struct app_threads *threads, bool checks_zombies);
/* Has the next sweep keep the names that a thread had between two times. */
void app_threads_keep(struct app_threads *threads, uint64_t writer, uint64_t first, uint64_t last);
/* Drops what no event after the horizon can need. Returns how much of that it was asked to keep. */
size_t app_threads_sweep(struct app_threads *threads, uint64_t horizon);
