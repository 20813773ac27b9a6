/*
 * Takes a long trace out of the page cache as it reaches the disk, so that it does not push out the
 * files of what is traced. Reusing those pages is also far cheaper than new ones on some virtual
 * machines. The waiting is done in a thread, so the cache still absorbs what a slow disk cannot.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* Starts as zeros. */
struct evictor {
	bool has_thread;
	pthread_t thread;
	int fd;
	off_t from;
};

/* Never waits. The file has been dealt with up to from; gives how far that now is. */
off_t evictor_advance(struct evictor *evictor, int fd, off_t from, off_t file_size);
void evictor_destroy(struct evictor *evictor);
