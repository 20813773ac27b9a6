/*
 * Drain workers are threads that move full packets from a recorder's rings to its trace, whatever
 * the main thread is doing. They do nothing slow: a worker only converts records and passes blocks
 * to the sink. Anything else in a ring, such as an event of a new type, makes the worker leave that
 * ring and ask for the main thread.
 *
 *  - The main thread lends the rings to the workers, and recalls them before it touches a ring or
 *    its stream. A recall waits until each worker has passed its current packet to the sink. So
 *    rotations and the main thread's own drains are barriers between the workers' rounds.
 *  - Any worker may take any ring, but only one has a ring at a time.
 *  - There is one worker at first. Another starts whenever a ring is filling up while a further
 *    ring waits, up to a limit.
 *
 * Only the main thread calls the functions that take `workers`, and they all accept NULL.
 */
#pragma once

#include "record/common/ring_cursor.h"

struct drain_workers;

/*
 * Starts the first of at most `limit` workers. Returns NULL if that is not possible, in which case
 * the main thread drains alone.
 */
struct drain_workers *drain_workers_create(struct recording *recording, unsigned limit);
/* Recalls the rings for good. Afterwards any thread may destroy the workers. */
void drain_workers_dismiss(struct drain_workers *workers);
void drain_workers_destroy(struct drain_workers *workers);

/*
 * Has a worker look at the rings whenever `fd` signals new data. The workers never read from `fd`.
 * If the main thread reads first, they miss the signal, so it must then call drain_workers_check().
 */
struct error *drain_workers_watch(struct drain_workers *workers, int fd);
/*
 * Passes on a wake-up from an application, which any thread may do. It goes to the workers if they
 * have the rings, and otherwise to the main thread.
 */
void drain_workers_ring_doorbell(const struct recording *recording);

/* Lends the rings to the workers. Any that were lent before must have been recalled. */
void drain_workers_lend(struct drain_workers *workers, const struct ring_list *rings);
/*
 * Takes all the rings back, and has the threads in their notes named. The rings should soon be lent
 * again, so this also makes the recording's `poll_fd` readable.
 */
void drain_workers_recall(struct drain_workers *workers);

/* What the main thread should do for the workers. A later value includes the earlier ones. */
enum worker_need {
	WORKERS_NEED_NOTHING,
	WORKERS_NEED_NAMES, /* a ring has notes of threads, which can wait for a moment */
	WORKERS_NEED_DRAIN, /* a ring needs the main thread, or the workers do not have the rings */
};

/*
 * Returns what the workers have needed since the rings were lent, and clears their wake-up of the
 * main thread. It also wakes a worker if a ring waits for one.
 */
enum worker_need drain_workers_check(struct drain_workers *workers);
