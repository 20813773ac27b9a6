/*
 * Finds the separate files that hold a program's debug information, by build ID and by
 * .gnu_debuglink. A file is accepted only if its build ID or checksum matches. When weft runs as
 * root, the file must also belong to root or to the program's owner.
 */
#pragma once

#include <libelf.h>

/*
 * A program's separate debug files. For one that is absent, the descriptor is -1 and the Elf NULL.
 */
struct debug_files {
	int debug_fd;
	Elf *debug_elf; /* the symbols and DWARF that were stripped from the program */
	int alt_fd;
	Elf *alt_elf; /* the DWARF that dwz moved out to share it with other programs */
};

#define DEBUG_FILES_INIT                     \
	{                                    \
		.debug_fd = -1, .alt_fd = -1 \
	}

/*
 * Opens the debug files of the program that `elf`, `fd` and `path` all refer to. It searches below
 * the root directory `root_fd`, unless that is -1, and then below weft's own root. `files` must
 * have been initialised with DEBUG_FILES_INIT.
 */
void debug_files_find(struct debug_files *files, Elf *elf, int fd, const char *path, int root_fd);
void debug_files_close(struct debug_files *files);
