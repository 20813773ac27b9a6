/* Reads an ELF file's .gnu_debuglink section, which names the file with its debug information. */
#pragma once

#include <stdint.h>

enum { DEBUG_LINK_MAX = 256 };

struct debug_link {
	uint32_t crc;
	char name[DEBUG_LINK_MAX]; /* empty if there is none */
};

/* Of the file at a path, if that is still the one with this inode. */
void debug_link_read(const char *path, uint64_t inode, struct debug_link *ret);
