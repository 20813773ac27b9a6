/* The files that a process has mapped. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct mapped_file {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	char *path;
	bool is_deleted;
};

/* A process's executable mappings. Those of no file have no inode. */
struct mapped_files {
	struct mapped_file *items;
	size_t count;
};

/* They must be destroyed after a failure too. */
struct error *mapped_files_read(uint32_t pid, struct mapped_files *ret);
void mapped_files_destroy(struct mapped_files *files);

/* With O_PATH, or -1. For root it works even if the file has been replaced. */
int mapped_file_open(uint32_t pid, const struct mapped_file *file);
int open_in_proc(uint32_t pid, const char *name);
int process_open_root(uint32_t pid);
