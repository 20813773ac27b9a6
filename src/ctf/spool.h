/*
 * Writes files from a thread of its own, so that a stall in the file system does not stall the
 * drain. Its memory is fixed: when all blocks are in use, spool_take() waits.
 *
 *  - Jobs reach the disk in the order given, and a file never ends inside a block.
 *  - After the first failure nothing more is written, and each block's stake is added up instead.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"
#include "event/loss.h"

enum { SPOOL_BLOCK_SIZE = 256 << 10 };

/* It belongs to the spool's thread from its first block until spool_wait(). */
struct spool_file {
	int dir_fd;
	char *name;
	off_t size;
	off_t evicted;
};

struct spool_block {
	char *data;
	size_t size;
	uint64_t stake[LOSS_COUNT]; /* what the trace will not show if this is not written */
	uint64_t since;		    /* from when */
};

struct spool_state {
	uint64_t bytes;
	uint64_t unwritten[LOSS_COUNT];
	uint64_t unwritten_since; /* or 0 */
	const struct error *failure;
};

struct spool;

/* Takes the bytes that a file would have been given, or with is_whole all that it would now hold.
 */
typedef void spool_sink(void *argument, const struct spool_file *file, const char *bytes,
			size_t size, bool is_whole);

/* With a sink, it has no thread and writes nothing. */
struct error *spool_create(spool_sink *sink, void *argument, struct spool **ret);
void spool_destroy(struct spool *spool);

struct spool_block *spool_take(struct spool *spool);
void spool_append(struct spool *spool, struct spool_file *file, struct spool_block *block);
/* Replaces a file by renaming a hidden one, so that a reader never sees a part. */
void spool_replace(struct spool *spool, struct spool_file *file, const struct text *contents);
/* For a failure that should stop all writing. Takes the error. */
void spool_fail(struct spool *spool, struct error *err);

/* The bytes that it has been given to append. */
uint64_t spool_given(const struct spool *spool);

void spool_wait(struct spool *spool);
struct spool_state spool_state(struct spool *spool);
/* Tries writing again. The failure is still reported, and unwritten still holds. */
void spool_resume(struct spool *spool);
/* The same, and it forgets the failure. After spool_wait(). */
void spool_forgive(struct spool *spool);
