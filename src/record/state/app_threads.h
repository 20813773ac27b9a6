/*
 * The names of the application threads that write to one buffer. Events do not carry names, so each
 * part of a recording (a chunk or a snapshot) gets the names of exactly those threads that have
 * events in it. A `writer` is a thread's ids and PID namespace, as writer_make() packs them.
 *
 *  - A thread announces its name at its first event. libweft makes no system call after that, so
 *    the table finds later names by polling /proc.
 *  - A thread stays in the table while it lives, and after that while a ring holds its events.
 *  - A thread that has events, but whose name cannot be found, is counted as unnamed.
 */
#pragma once

#include "output/output.h"
#include "runtime/shm/buffer.h"
#include "target/pid_index.h"

/* Passes the new entries in the name log of `buffer` to app_threads_add(). */
typedef void name_log_reader(void *buffer);

/* The state store creates each table, and sets the members up to `buffer`. */
struct app_threads {
	struct output *output;
	/* How many nanoseconds our CLOCK_MONOTONIC is ahead of the trace's clock. */
	int64_t clock_offset;
	uid_t uid; /* the user who owns the buffer */
	struct pid_index *pid_index;
	name_log_reader *read_log;
	void *buffer;

	struct map by_writer;
	size_t next_slot;     /* the slot of `by_writer` at which the next poll begins */
	uint64_t next_search; /* when a poll may next search /proc for other namespaces' threads */
	/* When a poll last found a new name for a thread, by its id modulo RENAME_SLOTS. */
	uint64_t renamed_at[RENAME_SLOTS];
	size_t find_ended_calls;
	bool needs_search; /* a thread in another PID namespace has yet to be searched for */
	bool has_nameless; /* a thread has events in the open chunk or snapshot, but no name yet */
};

void app_threads_destroy(struct app_threads *threads);

/* Adds a name that a thread has announced. Adding the same entry twice does no harm. */
void app_threads_add(struct app_threads *threads, const struct name_entry *entry);
/*
 * Call this before writing a thread's event. It writes the thread's names to the open chunk or
 * snapshot, unless they are there already.
 */
void app_threads_use(struct app_threads *threads, uint64_t writer);
/*
 * Looks in /proc for the names that the open chunk or snapshot still lacks, and counts the threads
 * that remain unnamed. Call this only when all the buffer's records up to the last event of that
 * chunk or snapshot have been read, since a thread's name may be in another ring than its event.
 */
void app_threads_complete(struct app_threads *threads);
/* Notes that a new chunk or snapshot has begun, which has no thread's names yet. */
void app_threads_begin_part(struct app_threads *threads);

/* Looks in /proc for new names. To be quick, each call takes only the next 128 threads. */
void app_threads_poll(struct app_threads *threads);

/*
 * Notes which threads have ended, and returns how many threads and former names a sweep could drop.
 * With `checks_zombies`, it finds every zombie process too. Without it, a call checks only some
 * threads for that, so a zombie may be found only by a later call.
 */
size_t app_threads_find_ended(struct app_threads *threads, bool checks_zombies);
/* Makes the next sweep keep the names that the thread `writer` had between two times. */
void app_threads_keep(struct app_threads *threads, uint64_t writer, uint64_t first, uint64_t last);
/*
 * Drops the threads and former names that no event after the time `horizon` can need, unless
 * app_threads_keep() asked for them. Returns how many ended threads and former names it had to
 * keep.
 */
size_t app_threads_sweep(struct app_threads *threads, uint64_t horizon);
