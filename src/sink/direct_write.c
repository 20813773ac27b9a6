#include "sink/direct_write.h"

#include <errno.h>
#include <sys/uio.h>

/* A batch must be this many times as large as the padding that a block gets on average. */
enum { PADDING_SHARE = 32 };

size_t block_batch_size(const struct block_batch *batch)
{
	size_t size = 0;
	for (size_t i = 0; i < batch->count; i++)
		size += batch->blocks[i]->size;
	return size;
}

bool block_batch_pad(const struct block_batch *batch, off_t offset)
{
	if (!batch->blocks[0]->may_bypass_cache ||
	    block_batch_size(batch) < batch->count * PADDING_SHARE * DIRECT_ALIGN / 2)
		return false;
	for (size_t i = 0; i < batch->count; i++) {
		struct sink_block *block = batch->blocks[i];
		size_t padding = -((size_t)offset + block->size) % DIRECT_ALIGN;
		packet_pad(block->data + block->last_packet, padding);
		block->size += padding;
		offset += (off_t)block->size;
	}
	return true;
}

int block_batch_write(const struct block_batch *batch, int fd, off_t offset)
{
	struct iovec pieces[DIRECT_BLOCKS_MAX];
	for (size_t i = 0; i < batch->count; i++)
		pieces[i] = (struct iovec){ batch->blocks[i]->data, batch->blocks[i]->size };
	ssize_t written = pwritev(fd, pieces, (int)batch->count, offset);
	return written < 0 ? errno : (size_t)written < block_batch_size(batch) ? ENOSPC : 0;
}
