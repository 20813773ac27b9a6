/* The newest packets of a ring, copied while its writers go on. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/memory.h"
#include "runtime/shm/layout.h"

struct live_ring {
	const char *data;
	uint64_t size;
	uint32_t packet_size;
	const _Atomic uint64_t *head;
	/* Where the whole records of the packet that begins there end, or 0 if some are being
	 * written. NULL if they end at head. */
	uint64_t (*find_end)(const struct live_ring *ring, uint64_t start);
	uint64_t kept_from; /* what follows is never overwritten, in a ring that discards */
};

/* Packets with no gap, of which the first and the last may be parts. Some bytes past the end can be
 * read. */
struct ring_copy {
	char *memory; /* to free */
	const char *bytes;
	uint64_t start; /* their position in the ring */
	uint64_t end;
};

/* Leaves out what lies before a position, and any packet that begins more than size from the end.
 */
void ring_copy_take(struct ring_copy *copy, const struct live_ring *ring, uint64_t from,
		    uint64_t size);

/* Of the part of a packet that begins there. */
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
