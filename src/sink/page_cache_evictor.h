/*
 * Takes a long trace out of the page cache as it reaches the disk, so that it does not push out the
 * traced programs' own files. On some virtual machines, reusing those pages is also far cheaper
 * than getting new ones. A separate thread waits for the disk, so the cache still absorbs the
 * writes that a slow disk cannot keep up with.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* Evicts one range of one file at a time. A zeroed evictor is idle. */
struct evictor {
	bool has_thread;
	pthread_t thread;
	int fd;
	off_t from;
};

/*
 * Starts to evict the next few megabytes of a file, if the evictor is idle and the file has grown
 * far enough. `from` is the offset up to which the file has been evicted. Returns the new value of
 * that offset. It never waits.
 */
off_t evictor_advance(struct evictor *evictor, int fd, off_t from, off_t file_size);
/* Waits for the eviction that is in progress, if there is one. */
void evictor_destroy(struct evictor *evictor);
