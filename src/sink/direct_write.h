/*
 * Writes blocks of packets straight to the disk, with O_DIRECT. That takes a fraction of the CPU
 * time that a copy to the page cache does, and pushes no other file out of that cache.
 *
 * A direct write needs its memory, its offset and its size to be aligned, and a file must never end
 * inside a packet. So the last packet of each block is padded.
 */
#pragma once

#include <sys/types.h>

#include "ctf/common/packets.h"
#include "sink/delivery.h"

enum {
	/* The alignment that direct writes need on any common disk. */
	DIRECT_ALIGN = PACKET_PADDING_MAX + 1,
	/* The most blocks in one write. */
	DIRECT_BLOCKS_MAX = 16,
};

/* The blocks of one stream that are to be written together, in order. */
struct block_batch {
	struct sink_block *blocks[DIRECT_BLOCKS_MAX];
	size_t count;
};

/* Returns the bytes in all the batch's blocks. */
size_t block_batch_size(const struct block_batch *batch);

/*
 * Pads a batch that is to be written at `offset`, so that each block ends at an aligned offset.
 * Returns false, and changes nothing, if padding is not allowed, or if it would on average add over
 * 3% to blocks of this size.
 */
bool block_batch_pad(const struct block_batch *batch, off_t offset);

/*
 * Writes a padded batch at an aligned `offset` of `fd`, which has the flag O_DIRECT. Returns 0
 * or an errno. After a failure, the file may have some of the batch.
 */
int block_batch_write(const struct block_batch *batch, int fd, off_t offset);
