/* The kernel's own account of what processes map, as perf gives it, so that none is too brief to
 * know. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "shm/buffer.h"

enum tiding_kind { TIDING_MAPPED, TIDING_EXECUTED, TIDING_FORKED, TIDING_ENDED, TIDING_LOST };

struct tiding {
	enum tiding_kind kind;
	uint64_t time;
	uint32_t pid; /* in our numbering */
	uint32_t parent;
	uint64_t start, end, offset, inode;
	char *path; /* the receiver's to free */
};

/* All zeros is none. */
struct sideband {
	struct sideband_ring *rings;
	size_t ring_count;
};

/* Of a child and its descendants or, with -1, of everyone. poll_fd is woken when a ring is half
 * full. */
struct error *sideband_open(struct sideband *sideband, pid_t pid, uint32_t cpu_count, int poll_fd);
void sideband_close(struct sideband *sideband);

/* All that is new, in the order of time, for the caller to free. */
struct tiding *sideband_read(struct sideband *sideband, size_t *ret_count);
