/*
 * The spool is a queue of writes to files, which a thread of its own carries out, so that a stall
 * in the file system does not stall the draining of rings. It has a fixed number of blocks.
 *
 *  - Writes reach the disk in the order given, and a file never ends inside a block.
 *  - On a full disk, the spool has the retention (retention.h) delete old pieces of the recording,
 *    and tries again.
 *  - A block of packets that cannot be written is dropped, and its events and losses are added up.
 *    Later blocks are still tried, so a trace goes on when the disk has room again.
 *  - Metadata and sidecar lines that cannot be written are kept in a backlog. No packet is written
 *    before the backlog is, except one that reports dropped blocks. So every event on the disk has
 *    its metadata and the names that it needs.
 *  - The backlog has a limited size. Dropping sidecar lines that do not fit counts as a failure.
 *  - A file that has no directory yet waits in the backlog, and holds up no other file.
 */
#pragma once

#include <sys/types.h>

#include "ctf/common/packets.h"
#include "sink/retention.h"
#include "sink/sink.h"

/*
 * A file that the spool writes. From its first write until spool_wait(), only the spool may touch
 * it.
 */
struct spool_file {
	struct sink_file base;
	int dir_fd; /* the file's directory, or -1 while that directory is missing */
	char *name;
	off_t evicted;	 /* how many leading bytes have been dropped from the page cache */
	uint64_t events; /* how many events have been written to the file */
	struct missing_packets missing;
	/*
	 * Whether the file is outside any size limit. If so, nothing is deleted to make room for
	 * it.
	 */
	bool is_unbounded;
};

struct spool;

/*
 * Creates a spool and starts its thread. The spool notes the outcome of each write in `delivery`,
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
 * block whose `packets` is 0 holds the lines of a sidecar file.
 */
void spool_append(struct spool *spool, struct spool_file *file, struct sink_block *block);
/*
 * Queues new contents for a file. They replace it by a rename, so no reader sees only some of them.
 */
void spool_replace(struct spool *spool, struct spool_file *file, const struct text *contents);

/* Waits until every queued write has been carried out or has failed. */
void spool_wait(struct spool *spool);
/*
 * Waits for the queued writes, and then tries to write the backlog. If `is_last_try` is true, what
 * still cannot be written is dropped.
 */
void spool_write_backlog(struct spool *spool, bool is_last_try);
