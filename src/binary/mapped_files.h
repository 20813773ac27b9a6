/* Lists the executable mappings of a running process, and opens the files behind them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* One executable mapping, from a line of /proc/PID/maps. */
struct mapped_file {
	uint64_t start;
	uint64_t end;
	uint64_t offset; /* the position in the file that is mapped at `start` */
	uint64_t inode;	 /* the file's inode number, or 0 if no file backs the mapping */
	char *path;
	bool is_deleted; /* the file has been deleted or replaced since it was mapped */
};

/* A process's executable mappings, in the order of their addresses. */
struct mapped_files {
	struct mapped_file *items;
	size_t count;
};

/*
 * Reads the executable mappings of process `pid`. The caller must destroy `ret` even after a
 * failure.
 */
struct error *mapped_files_read(uint32_t pid, struct mapped_files *ret);
void mapped_files_destroy(struct mapped_files *files);

/*
 * Returns an O_PATH descriptor for the very file that process `pid` has mapped, or -1. For root
 * this works even if the file has since been deleted or replaced.
 */
int mapped_file_open(uint32_t pid, const struct mapped_file *file);

/* Returns an O_PATH descriptor for /proc/`pid`/`name`, or -1 with errno set. */
int open_in_proc(uint32_t pid, const char *name);

/*
 * Returns an O_PATH descriptor for the root directory of process `pid`, for open_in_root(). Returns
 * -1 on failure, or if `pid` is 0.
 */
int process_open_root(uint32_t pid);
