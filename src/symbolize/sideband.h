/*
 * Reads perf's sideband records: the kernel's own reports of each executable mapping, exec and
 * fork. Unlike a poll of /proc, they show even the briefest process.
 */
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
	/*
	 * Records may be missing between this record's `time` and the moment at which it was read.
	 */
	SIDEBAND_RECORD_LOST,
};

struct sideband_record {
	enum sideband_record_kind kind;
	uint64_t time;
	uint32_t pid;		     /* the process's id in the recorder's PID namespace */
	uint32_t parent;	     /* for a fork, the pid of the parent */
	uint64_t start, end, offset; /* a mapping's addresses, and its offset in the file */
	uint64_t inode; /* the mapped file's inode, or 0 if the record has a build ID instead */
	struct build_id build_id;
	/* The path of the mapped file, or the name of the executed program. The caller frees it. */
	char *path;
};

/* The perf events and their rings, one ring for each CPU. A zeroed sideband is closed. */
struct sideband {
	struct sideband_ring *rings;
	size_t ring_count;
	struct number_list fds;
};

/*
 * Begins to collect records on `cpu_count` CPUs, for `threads` and all that they start. It collects
 * them for every process if `threads` is NULL, or so long that it would need too many perf events.
 * The epoll descriptor `poll_fd` becomes readable when a ring is half full.
 */
struct error *sideband_open(struct sideband *sideband, const struct number_list *threads,
			    uint32_t cpu_count, int poll_fd);
void sideband_close(struct sideband *sideband);

/* Returns the new records in order of time, as an array that the caller frees. */
struct sideband_record *sideband_read(struct sideband *sideband, size_t *ret_count);
