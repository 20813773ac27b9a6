/*
 * A hash table from 64-bit keys to pointers, which must not be NULL. A zeroed map is empty. For
 * string keys, use string_map.h.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t key;
	void *value; /* NULL if the entry is unused */
};

struct map {
	struct map_entry *entries;
	size_t capacity;
	size_t count;
};

/* Returns the value of `key`, or NULL if the map lacks the key. */
void *map_get(const struct map *map, uint64_t key);

/* Sets the value of `key`. Returns the previous value, or NULL if the key is new. */
void *map_put(struct map *map, uint64_t key, void *value);

/* Removes `key` from the map. Returns its value, or NULL if the map lacked the key. */
void *map_take(struct map *map, uint64_t key);

/* Empties the map and frees its memory. Calls `destroy_value`, unless NULL, on each value. */
void map_destroy(struct map *map, void (*destroy_value)(void *));

/*
 * Loops over the values in no particular order, each as a `type *` called `name`. The loop must not
 * add or remove a key. A `break` only skips to the next value.
 */
#define map_for_each(type, name, map)                                                    \
	for (size_t name##_at = 0; name##_at < (map)->capacity; name##_at++)             \
		for (__typeof__(type) *(name) = (map)->entries[name##_at].value; (name); \
		     (name) = NULL)
