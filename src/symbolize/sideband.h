/* The kernel's own account of what processes map, as perf gives it, so that none is too brief to
 * know. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/units.h"
#include "binary/elf_object.h"
#include "runtime/shm/buffer.h"

enum sideband_record_kind {
	SIDEBAND_RECORD_MAPPED,
	SIDEBAND_RECORD_EXECUTED,
	SIDEBAND_RECORD_FORKED,
	SIDEBAND_RECORD_LOST
};

struct sideband_record {
	enum sideband_record_kind kind;
	uint64_t time;
	uint32_t pid; /* in our numbering */
	uint32_t parent;
	uint64_t start, end, offset;
	uint64_t inode; /* or 0, where there is a build ID */
	struct build_id build_id;
	char *path; /* or the name of a program that was executed; the receiver's to free */
};

/* All zeros is none. */
struct sideband {
	struct sideband_ring *rings;
	size_t ring_count;
	struct numbers fds;
};

/*
 * Of some threads and all that they start or, with NULL, of everyone. poll_fd is woken when a ring
 * is half full.
 */
struct error *sideband_open(struct sideband *sideband, const struct numbers *threads,
			    uint32_t cpu_count, int poll_fd);
void sideband_close(struct sideband *sideband);

/*
 * Returns all that is new, in the order of time, for the caller to free. A SIDEBAND_RECORD_LOST
 * says that records may be missing from its time until now.
 */
struct sideband_record *sideband_read(struct sideband *sideband, size_t *ret_count);
