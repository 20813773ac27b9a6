/*
 * A recorder's store of the state that explains its events: the names of threads, the mappings of
 * processes, the names of code addresses and the kernel's state dump. Events carry only ids and
 * addresses, so a reader needs this state to show names.
 *
 *  - Each part of a recording (a chunk or a snapshot) can be read alone. It gets the names of
 *    exactly those threads and addresses that its events refer to.
 *  - State lives exactly as long as an event in a ring can refer to it.
 *
 * A sweep drops the state that is no longer needed. Its steps are:
 *
 *  1. state_store_find_ended() notes which threads and processes can write no more events.
 *  2. The recorder drains the rings, which takes the last events of those threads. A flight
 *     recorder cannot drain, so it passes the writers in its rings to state_store_keep().
 *  3. state_store_sweep() drops whatever has ended and was not to be kept.
 */
#pragma once

#include "record/state/app_threads.h"
#include "record/state/kernel_threads.h"
#include "record/state/ring_writers.h"
#include "symbolize/symbolizer.h"

/* The latest state dump that was asked of the kernel, which every snapshot repeats. */
struct state_dump {
	struct text records; /* a series of struct kernel_record */
	uint64_t time;
};

/* The progress of the current sweep, and when the next is due. Times are by the trace's clock. */
struct state_sweep {
	uint64_t due;
	/* From this time on, a flight recorder scans its rings even if little has ended. */
	uint64_t scan_due;
	uint64_t horizon;   /* when state_store_find_ended() finished */
	uint64_t find_cost; /* the nanoseconds of CPU time that state_store_find_ended() took */
	uint64_t cpu_start; /* the thread's CPU time at state_store_should_sweep() */
	size_t ended; /* how many threads, names, processes and mappings no later event can need */
	size_t kept;  /* how many such entries the previous sweep had to keep */
};

struct state_store {
	struct code_name_receiver receiver; /* passes the symbolizer's names to `output` */
	struct output *output;
	bool is_snapshot; /* the recorder is a flight recorder */
	/*
	 * The number of the open chunk or snapshot. When it rises, caches of the names that have
	 * been written are stale.
	 */
	unsigned part;
	struct symbolizer symbolizer;
	struct app_threads **app_threads; /* a table for each application buffer */
	size_t app_threads_count;
	struct kernel_threads kernel_threads;
	struct state_dump dump;
	struct state_sweep sweep;
};

/*
 * Sets up a store that writes names to `output`. `clock_offset` is how many nanoseconds our
 * CLOCK_MONOTONIC is ahead of the trace's clock. The store must not be moved afterwards.
 */
void state_store_init(struct state_store *store, struct output *output, int64_t clock_offset,
		      bool is_snapshot);
/* Frees the store, which may still be zeroed. Its tables of threads must have been removed. */
void state_store_destroy(struct state_store *store);

/*
 * Adds a table for the threads that write to one buffer of the user `uid`. The store calls
 * `read_log` with `buffer` whenever the table needs the latest names that threads have announced.
 */
struct app_threads *state_store_add_threads(struct state_store *store, uid_t uid,
					    name_log_reader *read_log, void *buffer);
/* Removes and frees a table that state_store_add_threads() returned. */
void state_store_remove_threads(struct state_store *store, struct app_threads *threads);

/* Call this when a new chunk or snapshot begins. Each name is then written again at first use. */
void state_store_begin_part(struct state_store *store);
/*
 * Call this before a chunk or snapshot is closed. It writes the names of code and of threads that
 * the part still lacks, and counts the threads whose names cannot be found.
 */
void state_store_complete_part(struct state_store *store);
/*
 * Records in the trace which application threads have ended, zombies included, so that a report
 * does not take them for stuck.
 */
void state_store_record_ends(struct state_store *store);

/* Begins a sweep, by noting which threads and processes have ended. */
void state_store_find_ended(struct state_store *store);
/*
 * Schedules the next sweep, and returns whether the current one is worth finishing. The result is
 * false only in a flight recorder, when too little has ended to justify a scan of the rings.
 */
bool state_store_should_sweep(struct state_store *store);
/*
 * Makes the current sweep keep the names and mappings that the `writers` of one ring refer to.
 * `threads` is the table of the ring's buffer, or NULL for a kernel ring.
 */
void state_store_keep(struct state_store *store, struct app_threads *threads,
		      const struct ring_writers *writers);
/*
 * Finishes a sweep, by dropping the state that no event needs. All events up to the time
 * `seen_until` must have been drained, or their writers passed to state_store_keep().
 */
void state_store_sweep(struct state_store *store, uint64_t seen_until);
