/* The newest packets of a ring that overwrites, copied while its writers go on. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/memory.h"

struct live_ring {
	const char *data;
	uint64_t size;
	uint32_t packet_size;
	const _Atomic uint64_t *head;
	/* Where the whole records of the packet that begins there end, or 0 if some are being
	 * written. NULL if they end at head. */
	uint64_t (*find_end)(const struct live_ring *ring, uint64_t start);
};

/* Whole packets, with no gap, and then part of one. Some bytes past the end can be read. */
struct ring_copy {
	char *memory; /* to free */
	const char *bytes;
	uint64_t start; /* their position in the ring */
	uint64_t end;
};

void ring_copy_take(struct ring_copy *copy, const struct live_ring *ring);
