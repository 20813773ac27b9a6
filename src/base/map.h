/* A hash table from 64-bit keys to pointers that are not NULL. All zeros is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t key;
	void *value; /* NULL where free */
};

struct map {
	struct map_entry *entries;
	size_t capacity;
	size_t count;
};

void *map_get(const struct map *map, uint64_t key);
/* Gives back the value that the key had before, if any. */
void *map_put(struct map *map, uint64_t key, void *value);
/* Removes a key, and gives back its value, if any. */
void *map_take(struct map *map, uint64_t key);
/* destroy_value may be NULL. */
void map_destroy(struct map *map, void (*destroy_value)(void *));

/* Steps through the values, in no order. Meanwhile no key may come or go. */
#define map_for_each(type, name, map)                                                    \
	for (size_t name##_at = 0; name##_at < (map)->capacity; name##_at++)             \
		for (__typeof__(type) *(name) = (map)->entries[name##_at].value; (name); \
		     (name) = NULL)
