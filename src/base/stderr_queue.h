/*
 * Writes to standard error from a thread of its own, so that a reader who stalls cannot stall the
 * caller.
 *
 *  - Texts are written in the order in which they were added, each with a write of its own.
 *  - The process does not exit before they are all written, unless a signal ends it.
 *  - A child process inherits no text and takes no lock. Its own texts are written at once.
 *  - The descriptor's flags are never changed, since other processes share them.
 *
 * Only the main thread may add texts.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Queues texts from now on. The thread starts with the first text. */
void stderr_queue_begin(void);

/*
 * Adds a text to the queue. It is written at once before stderr_queue_begin(), and if the thread
 * cannot be started. The queue has no limit of its own, so callers check stderr_queue_size().
 */
void stderr_queue_add(const char *text, size_t length);

/* Returns how many bytes have yet to be written. */
size_t stderr_queue_size(void);

/*
 * Waits until the queue is empty, but for a tenth of a second at most. Call this before something
 * else writes to standard error, to keep the order if the reader keeps up.
 */
void stderr_queue_settle(void);
