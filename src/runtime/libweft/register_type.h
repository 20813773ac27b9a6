/*
 * Adds event types to a buffer's type registry. libweft's other tables use the same hash function.
 */
#pragma once

#include <weft.h>

#include "runtime/event/declaration.h"
#include "runtime/shm/type_registry.h"

/*
 * Returns the id of the event's type in `phase`, and adds the type if it is new. Returns 0 if the
 * registry is full.
 */
uint32_t registry_add(struct type_registry *registry, const struct weft_event_ *event,
		      const struct declaration *declaration, enum phase phase);

/* Returns a hash of the event's declaration and of its enums' labels. */
uint64_t registry_hash(const struct weft_event_ *event, const struct declaration *declaration);

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* Continues an FNV-1a `hash`, which begins as HASH_START, with `size` more bytes. */
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

/*
 * Returns whether two blocks are equal. This avoids memcmp(), in which a thread sanitizer would see
 * a race with the thread that wrote them.
 */
static inline bool same_bytes(const void *a, const void *b, size_t size)
{
	while (size && ((const char *)a)[size - 1] == ((const char *)b)[size - 1])
		size--;
	return !size;
}
