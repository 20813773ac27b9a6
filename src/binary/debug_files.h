/* Finds the files that hold a program's debug information. */
#pragma once

#include <libelf.h>

struct debug_files {
	int debug_fd;
	Elf *debug_elf;
	int alt_fd;
	Elf *alt_elf;
};

#define DEBUG_FILES_INIT                     \
	{                                    \
		.debug_fd = -1, .alt_fd = -1 \
	}

void debug_files_find(struct debug_files *files, Elf *elf, int fd, const char *path, int root_fd);
void debug_files_close(struct debug_files *files);
