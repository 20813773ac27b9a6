/*
 * Carries out the spool's writes to files, and notes each outcome.
 *
 *  - A file never ends inside a block.
 *  - On a full disk, the writer has the retention (retention.h) delete old pieces of the recording,
 *    and tries again.
 *  - A block of packets that cannot be written is dropped, and its events and losses are added up.
 *    Later blocks are still tried, so a trace goes on when the disk has room again.
 *  - Metadata and sidecar lines that cannot be written are kept in a backlog. No packet is written
 *    before the backlog is, except one that reports dropped blocks. So every event on the disk has
 *    its metadata, and the names that were given before it.
 *  - The backlog has a limited size. Dropping sidecar lines that do not fit counts as a failure.
 *  - A file that has no directory yet waits in the backlog, and holds up no other file.
 *
 * While the backlog is empty, several threads may write packets at once, each to a different file
 * that has no size limit. Every other call must run alone.
 */
#pragma once

#include "ctf/common/packets.h"
#include "sink/direct_write.h"
#include "sink/page_cache_evictor.h"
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
	bool is_metadata; /* the backlog keeps all that is meant for this file, however much */
	bool is_busy;	  /* one of the spool's threads is writing to the file */
};

/* Set the first two members, and zero the rest. */
struct file_writer {
	struct retention *retention;
	struct delivery *delivery;

	struct backlog_entry *backlog;
	size_t backlog_count;
	bool has_unreported_backlog; /* the backlog holds a write whose failure is not counted */
};

/* Drops the backlog. */
void file_writer_destroy(struct file_writer *writer);

/* Appends text to a metadata or sidecar file, or with `is_replacement` replaces the file. */
void file_writer_put_text(struct file_writer *writer, struct spool_file *file,
			  const struct text *contents, bool is_replacement);
/*
 * Appends a block of packets to a file through the page cache. The block's memory must have room
 * for EMPTY_PACKET_SIZE more bytes. `evictor` belongs to the calling thread.
 */
void file_writer_put_packets(struct file_writer *writer, struct spool_file *file,
			     const struct sink_block *block, struct evictor *evictor);

enum direct_outcome {
	DIRECT_WRITTEN,
	DIRECT_SKIPPED,	    /* nothing was written, but a later batch may be */
	DIRECT_UNSUPPORTED, /* nothing was written, since the file system has no direct writes */
};

/*
 * Tries to append a batch to a file with one direct write. It counts no failure: if nothing was
 * written, pass each block to file_writer_put_packets().
 */
enum direct_outcome file_writer_put_directly(struct file_writer *writer, struct spool_file *file,
					     const struct block_batch *batch);

/* Tries to write the backlog. If `is_last_try` is true, what still cannot be written is dropped. */
void file_writer_retry_backlog(struct file_writer *writer, bool is_last_try);
