/*
 * The type registry: the section of a buffer that lists the event types of its records. It is a
 * hash table that only grows, in which a type's id is the index of its slot. So equal types get one
 * id, whichever process, plugin or thread registers them first, and nobody takes a lock.
 */
#pragma once

#include "runtime/shm/ring.h"

enum {
	REGISTRY_SLOTS = 1 << RECORD_TYPE_BITS,
	REGISTRY_DATA_SIZE = (2 << 20) - 64,
};

/*
 * One event type, at an offset in the registry's `data` that is a multiple of 8. The body begins
 * with the event's declaration and its NUL. Then, for each enum field, come a 32-bit count and that
 * many labels, each of which is a 64-bit value and a name with its NUL.
 */
struct registry_entry {
	uint32_t body_size;
	uint32_t phase; /* instant, entry or exit, as an enum phase */
	uint64_t hash;
	char body[];
};

struct type_registry {
	/* Each slot is 0, or an entry's offset in `data` plus 1, stored once the entry is whole. */
	_Atomic uint32_t slots[REGISTRY_SLOTS];
	_Atomic uint64_t used; /* the bytes of `data` that have been reserved */
	_Alignas(64) char data[REGISTRY_DATA_SIZE];
};

/*
 * Returns the entry to which a slot's `value` points. Returns NULL if the slot is empty, or if an
 * entry with a body of `body_size` bytes would be misaligned there or overrun `data`.
 */
static inline const struct registry_entry *registry_entry_at(const struct type_registry *registry,
							     uint32_t value, uint64_t body_size)
{
	uint64_t offset = (uint64_t)value - 1;
	if (!value || offset % 8 ||
	    offset + sizeof(struct registry_entry) + body_size > REGISTRY_DATA_SIZE)
		return NULL;
	return (const struct registry_entry *)(registry->data + offset);
}
