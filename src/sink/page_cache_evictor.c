#include "sink/page_cache_evictor.h"

#include <fcntl.h>
#include <unistd.h>

/*
 * How much is evicted at a time. It is a multiple of any folio's size, and is little to wait for at
 * the end. At least as much of each file stays in the cache, for live readers.
 */
enum { STRIDE = 4 << 20 };

static void *evict(void *argument)
{
	const struct evictor *evictor = argument;
	pthread_setname_np(pthread_self(), "weft-evict");
	sync_file_range(evictor->fd, evictor->from, STRIDE, SYNC_FILE_RANGE_WRITE_AND_WAIT);
	// overlayfs ignores sync_file_range(). There, this call begins the writing, and the next
	// eviction drops the pages.
	posix_fadvise(evictor->fd, 0, evictor->from + STRIDE, POSIX_FADV_DONTNEED);
	close(evictor->fd);
	return NULL;
}

off_t evictor_advance(struct evictor *evictor, int fd, off_t from, off_t file_size)
{
	if (file_size - from < 2 * (off_t)STRIDE ||
	    (evictor->has_thread && pthread_tryjoin_np(evictor->thread, NULL)))
		return from;
	*evictor = (struct evictor){ .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .from = from };
	if (evictor->fd < 0)
		return from;
	evictor->has_thread = !pthread_create(&evictor->thread, NULL, evict, evictor);
	if (!evictor->has_thread)
		close(evictor->fd);
	return from + STRIDE;
}

void evictor_destroy(struct evictor *evictor)
{
	if (evictor->has_thread)
		pthread_join(evictor->thread, NULL);
	evictor->has_thread = false;
}
