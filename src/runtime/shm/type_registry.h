/*
 * The event types in a buffer: a hash table that only grows, where a type's id is its slot. So
 * equal types get one id, whichever process, plugin or thread enters them first, and nobody takes a
 * lock.
 */
#pragma once

#include "runtime/shm/ring.h"

enum {
	REGISTRY_SLOTS = 1 << RECORD_TYPE_BITS,
	REGISTRY_DATA_SIZE = (2 << 20) - 64,
};

/*
 * At a multiple of 8 in data. The body is the declaration and its NUL. Then for each enum field
 * come a 32-bit count and that many labels, each a 64-bit value and a name with its NUL.
 */
struct registry_entry {
	uint32_t body_size;
	uint32_t phase;
	uint64_t hash;
	char body[];
};

struct type_registry {
	_Atomic uint32_t
		slots[REGISTRY_SLOTS]; /* an entry's offset plus 1, stored once it is whole */
	_Atomic uint64_t used;
	_Alignas(64) char data[REGISTRY_DATA_SIZE];
};

/* The entry that a slot's value names, or NULL if a body of that size would not fit there. */
static inline const struct registry_entry *registry_entry_at(const struct type_registry *registry,
							     uint32_t value, uint64_t body_size)
{
	uint64_t offset = (uint64_t)value - 1;
	if (!value || offset % 8 ||
	    offset + sizeof(struct registry_entry) + body_size > REGISTRY_DATA_SIZE)
		return NULL;
	return (const struct registry_entry *)(registry->data + offset);
}
