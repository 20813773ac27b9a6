/*
 * The spool is a queue of writes to files, which threads of its own carry out (file_writer.h), so
 * that a stall in the file system does not stall the draining of rings.
 *
 *  - Each file's writes reach the disk in the order given. Blocks of events for different files may
 *    overtake each other, but nothing overtakes any other write, or is overtaken by one.
 *  - The spool has one thread, and starts more while blocks for several files are waiting.
 *  - Large batches of blocks are written directly (direct_write.h) while the disk keeps up with
 *    that. Otherwise they go through the page cache, which can take in a burst.
 *  - The blocks take at most 4 MiB, or 2 MiB for each thread on a large machine. While a direct
 *    write is under way, up to 64 MiB more take the page cache's place, if memory is plentiful.
 *    Those are freed when the spool has caught up.
 *
 * Any thread may take and append blocks.
 */
#pragma once

#include "sink/file_writer.h"

struct spool;

/*
 * Creates a spool and starts a thread. The spool notes the outcome of each write in `delivery`,
 * and drops every write while the delivery's status has `is_halted`. Both pointers are borrowed.
 */
struct error *spool_create(struct retention *retention, struct delivery *delivery,
			   struct spool **ret);
/*
 * Finishes the writes that are queued, drops the backlog, and frees the spool, which may be NULL.
 */
void spool_destroy(struct spool *spool);

/* Returns an empty block, and waits for one if all are in use. */
struct sink_block *spool_take_block(struct spool *spool);
/*
 * Queues a block from spool_take_block() to be appended to a file, and takes the block back. A
 * block whose `packets` is 0 holds text, such as the lines of a sidecar file.
 */
void spool_append(struct spool *spool, struct spool_file *file, struct sink_block *block);
/*
 * Queues new contents for a file. They replace it by a rename, so no reader sees only some of them.
 */
void spool_replace(struct spool *spool, struct spool_file *file, const struct text *contents);

/*
 * Waits until every queued write has been carried out or has failed. No other thread may append
 * meanwhile.
 */
void spool_wait(struct spool *spool);
/*
 * Waits for the queued writes, and then tries to write the backlog. If `is_last_try` is true, what
 * still cannot be written is dropped.
 */
void spool_write_backlog(struct spool *spool, bool is_last_try);
