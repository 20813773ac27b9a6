/*
 * Reads the USDT markers of a program or library: the static probe points that <sys/sdt.h> records
 * in its .note.stapsdt section.
 */
#pragma once

#include "binary/elf_object.h"

/* One USDT marker. Its strings belong to the object that it was read from. */
struct usdt_marker {
	const char *provider;
	const char *name;
	const char *arguments; /* sizes and assembler operands, such as "8@%rdi -4@16(%rsp)" */
	uint64_t address;
	uint64_t semaphore; /* the address of the counter that enables the marker, or 0 */
};

/* Returns an array of all the object's markers, which the caller frees. */
struct usdt_marker *usdt_markers_read(const struct elf_object *object, size_t *ret_count);
