#include "record/common/ring_copy.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "runtime/shm/layout.h"

enum { OVERREAD = 64, RETRIES_IF_SHORT = 2, RETRIES_IF_EMPTY = 32, WAIT_MS_MAX = 20 };

static bool is_overtaken(const struct live_ring *ring, uint64_t start)
{
	return start < ring->kept_from && load_relaxed(ring->head) >= start + ring->size;
}

/*
 * Returns where the records of the packet at `start` end, or 0 if one stays unfinished. It waits a
 * little, since an eBPF program may have been preempted inside its record.
 */
static uint64_t await_end(const struct live_ring *ring, uint64_t start, uint64_t head)
{
	enum { SPINS = 1000 };
	if (!ring->find_end)
		return MIN(head, start + ring->packet_size);
	uint64_t end = 0;
	for (int tries = 0; !end && tries < SPINS + WAIT_MS_MAX && !is_overtaken(ring, start);
	     tries++)
		if (!(end = ring->find_end(ring, start)) && tries >= SPINS)
			usleep(1000);
	return end;
}

/*
 * Fills up to `room` bytes of the copy's memory, from the newest packet backwards, until it reaches
 * a packet that writers have overwritten.
 */
static void copy_back(struct ring_copy *copy, const struct live_ring *ring, uint64_t head,
		      uint64_t room)
{
	uint64_t packet = ring->packet_size, top = align_up(head, packet);
	*copy = (struct ring_copy){ .memory = copy->memory, .start = top, .end = top };
	memset(copy->memory + room, 0, OVERREAD);
	for (uint64_t start = top - packet; top - start <= room; start -= packet) {
		uint64_t end = await_end(ring, start, head);
		char *into = copy->memory + room - (top - start);
		if (end)
			memcpy(into, ring->data + start % ring->size, end - start);
		// Pairs with the store of head that comes before the next lap's first bytes.
		atomic_thread_fence(memory_order_acquire);
		if (is_overtaken(ring, start))
			return;
		// A copy has no gaps. So if a packet stays unfinished, the copy ends before that
		// packet.
		copy->end = !end ? start : start + packet == top ? end : copy->end;
		copy->start = start;
		copy->bytes = into;
	}
}

/* A copy is short if a busy writer went round the ring while we were held up. */
static bool needs_retry(const struct ring_copy *copy, const struct live_ring *ring, int retries)
{
	uint64_t length = copy->end - copy->start;
	return length < MIN(copy->end, ring->size) / 4 &&
	       retries < (length ? RETRIES_IF_SHORT : RETRIES_IF_EMPTY);
}

void ring_copy_take(struct ring_copy *copy, const struct live_ring *ring, uint64_t from,
		    uint64_t size)
{
	// The first try begins at once, to save the events just before the request.
	uint64_t head = load_acquire(ring->head),
		 room = MIN(align_up(head, ring->packet_size), ring->size);
	copy->memory = xrealloc(NULL, room + OVERREAD);
	copy_back(copy, ring, head, room);
	for (int retries = 0; needs_retry(copy, ring, retries); retries++) {
		// In a virtual machine, a fault on a new page can take longer than a writer needs
		// to fill one. So later tries copy into pages that have been touched.
		if (!retries)
			copy->memory = memset(xrealloc(copy->memory, ring->size + OVERREAD), 0,
					      ring->size);
		head = load_acquire(ring->head);
		copy_back(copy, ring, head, MIN(align_up(head, ring->packet_size), ring->size));
	}
	from = MAX(from, align_up(copy->end - MIN(copy->end, size), ring->packet_size));
	from = MIN(MAX(from, copy->start), copy->end);
	if (copy->bytes)
		copy->bytes += from - copy->start;
	copy->start = from;
}
