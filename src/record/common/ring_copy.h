/*
 * Copies the newest packets of a ring for a snapshot, while the ring's writers go on. A copy holds
 * only whole records that were not overwritten while they were being copied.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/memory.h"
#include "runtime/shm/layout.h"

/* Describes a ring that is being written to. Positions count bytes, and only grow. */
struct live_ring {
	const char *data;
	uint64_t size;
	uint32_t packet_size;
	const _Atomic uint64_t *head;
	/*
	 * Returns where the records of the packet at `start` end, or 0 if one is still being
	 * written. It is NULL for a ring in which all records before `head` are complete.
	 */
	uint64_t (*find_end)(const struct live_ring *ring, uint64_t start);
	/*
	 * Writers never overwrite the bytes from this position on. It is UINT64_MAX if they may
	 * overwrite any.
	 */
	uint64_t kept_from;
};

/*
 * Consecutive packets of a ring, of which the first and the last may be partial. The 64 bytes after
 * the copy's end can be read too.
 */
struct ring_copy {
	char *memory;	   /* the allocation, for the caller to free */
	const char *bytes; /* the copy's first byte, which was at the ring's position `start` */
	uint64_t start;
	uint64_t end;
};

/*
 * Copies the newest records of `ring`. It leaves out all records before the position `from`, and
 * any packet that begins more than `size` bytes before the copy's end.
 */
void ring_copy_take(struct ring_copy *copy, const struct live_ring *ring, uint64_t from,
		    uint64_t size);

/* Returns the end of the packet that has the position `at`, or the copy's end if that is sooner. */
static inline uint64_t ring_copy_packet_end(const struct ring_copy *copy, uint64_t at,
					    uint64_t packet_size)
{
	uint64_t end = (at | (packet_size - 1)) + 1;
	return end - 1 < copy->end ? end : copy->end;
}

/* Returns the position of the oldest packet that writers have not begun to overwrite. */
static inline uint64_t ring_oldest_packet(uint64_t head, uint64_t ring_size, uint64_t packet_size)
{
	uint64_t top = align_up(head, packet_size);
	return top > ring_size ? top - ring_size : 0;
}
