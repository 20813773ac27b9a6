/*
 * Writes files from a thread of its own, so that a stall in the file system does not stall the
 * drain. Its memory is fixed: when all blocks are in use, spool_take_block() waits.
 *
 *  - Jobs reach the disk in the order given, and a file never ends inside a block.
 *  - On a full disk, it has the retention delete old pieces of the recording and tries again.
 *  - A block of packets that cannot be written is dropped, and its stake is added up. Later blocks
 *    are still tried, so a trace goes on when the disk has room again.
 *  - Metadata and side files that cannot be written are kept in a backlog. No packet is written
 *    before the backlog is, so every packet on the disk can be read and named.
 *  - A file that has no directory yet waits in the backlog, and holds up no other file.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"
#include "ctf/common/packets.h"
#include "event/loss.h"
#include "sink/retention.h"

enum { SPOOL_BLOCK_SIZE = 256 << 10 };

/* It belongs to the spool's thread from its first block until spool_wait(). */
struct spool_file {
	int dir_fd; /* or -1 while its directory is missing */
	char *name;
	off_t size;
	off_t evicted;
	uint64_t events; /* that have been written to it */
	struct missing_packets missing;
	bool is_unbounded; /* no limit covers it, so nothing is deleted for its sake */
};

/* What a trace does not show if some packets are not written. */
struct spool_losses {
	uint64_t counts[LOSS_COUNT]; /* their events are under LOSS_WRITE_FAILED */
	uint64_t since;
	uint64_t until;
};

struct spool_block {
	char *data;
	size_t size;
	uint64_t packets;	/* 0 for the lines of a side file */
	uint64_t events;	/* in those packets */
	uint64_t discarded;	/* the losses that those packets report */
	bool reports_unwritten; /* it reports earlier blocks that were dropped, and passes the
				   backlog */
	struct spool_losses losses;
};

struct spool_state {
	uint64_t bytes;
	uint64_t unwritten_events;
	uint64_t failed_writes;
	bool has_losses;	     /* spool_take_losses() would return something */
	bool is_failing;	     /* no event has been written since the latest failure */
	bool is_disk_full;	     /* that was the cause of the latest failure */
	bool is_halted;		     /* by spool_fail() */
	const struct error *failure; /* the first one */
};

struct spool;

/* Takes the bytes that a file would have been given, or with is_whole all that it would now hold.
 */
typedef void spool_sink(void *argument, const struct spool_file *file, const char *bytes,
			size_t size, bool is_whole);

/* With a sink, it has no thread and writes nothing. The retention is borrowed. */
struct error *spool_create(spool_sink *sink, void *argument, struct retention *retention,
			   struct spool **ret);
void spool_destroy(struct spool *spool);
struct retention *spool_retention(const struct spool *spool);

struct spool_block *spool_take_block(struct spool *spool);
void spool_append(struct spool *spool, struct spool_file *file, struct spool_block *block);
/* Replaces a file by renaming a hidden one, so that a reader never sees a part. */
void spool_replace(struct spool *spool, struct spool_file *file, const struct text *contents);
/* Reports a failure, and takes the error. With `halts`, nothing is written until spool_resume(). */
void spool_fail(struct spool *spool, struct error *err, bool halts);

void spool_wait(struct spool *spool);
struct spool_state spool_state(struct spool *spool);

/* The remaining functions wait for the spool first. */

/* Returns the sum of the stakes of the blocks that were dropped since the last call. */
struct spool_losses spool_take_losses(struct spool *spool);
/* Tries to write the backlog. With `is_last_try`, what still cannot be written is dropped. */
void spool_write_backlog(struct spool *spool, bool is_last_try);
/* Ends the effect of spool_fail(). The failure is still reported. */
void spool_resume(struct spool *spool);
/* The same, and it forgets the failure. */
void spool_clear_failure(struct spool *spool);
