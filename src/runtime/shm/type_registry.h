/*
 * The event types in a buffer: a hash table that only grows, where a type's id is its slot. So
 * equal types get one id, whichever process, plugin or thread enters them first, and nobody takes a
 * lock.
 */
#pragma once

#include "runtime/shm/ring.h"

enum {
	CATALOG_SLOTS = 1 << RECORD_TYPE_BITS,
	CATALOG_DATA_SIZE = (2 << 20) - 64,
};

/*
 * At a multiple of 8 in data. The body is the declaration and its NUL. Then for each enum field
 * come a 32-bit count and that many labels, each a 64-bit value and a name with its NUL.
 */
struct catalog_entry {
	uint32_t body_size;
	uint32_t half;
	uint64_t hash;
	char body[];
};

struct catalog {
	_Atomic uint32_t
		slots[CATALOG_SLOTS]; /* an entry's offset plus 1, stored once it is whole */
	_Atomic uint64_t used;
	_Alignas(64) char data[CATALOG_DATA_SIZE];
};

/* The entry that a slot's value names, or NULL if a body of that size would not fit there. */
static inline const struct catalog_entry *catalog_entry_at(const struct catalog *catalog,
							   uint32_t value, uint64_t body_size)
{
	uint64_t offset = (uint64_t)value - 1;
	if (!value || offset % 8 ||
	    offset + sizeof(struct catalog_entry) + body_size > CATALOG_DATA_SIZE)
		return NULL;
	return (const struct catalog_entry *)(catalog->data + offset);
}
