/* Reads an ELF file's .gnu_debuglink section, which names the file with its debug information. */
#pragma once

#include <stdint.h>

enum { DEBUG_LINK_MAX = 256 };

struct debug_link {
	uint32_t crc;		   /* the checksum of the debug file */
	char name[DEBUG_LINK_MAX]; /* empty if there is no debug link */
};

/*
 * Reads the debug link of the file at `path`. Leaves `ret` empty if the file has none, or if the
 * path no longer names the file with this `inode`.
 */
void debug_link_read(const char *path, uint64_t inode, struct debug_link *ret);
