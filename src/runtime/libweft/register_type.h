/* Enters event types in a buffer's catalog. */
#pragma once

#include <weft.h>

#include "runtime/event/declaration.h"
#include "runtime/shm/type_registry.h"

/* The id of an event's type, or 0 if the catalog is full. */
uint32_t registry_add(struct type_registry *registry, const struct weft_event_ *event,
		      const struct declaration *declaration, enum phase phase);

/* Of the declaration and the labels. */
uint64_t registry_hash(const struct weft_event_ *event, const struct declaration *declaration);

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a */
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

/* Not memcmp(), in which a thread sanitizer would see a race with their writer. */
static inline bool same_bytes(const void *a, const void *b, size_t size)
{
	while (size && ((const char *)a)[size - 1] == ((const char *)b)[size - 1])
		size--;
	return !size;
}
