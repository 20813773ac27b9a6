/*
 * A hash table from strings to pointers. It copies its keys and compares them in full, so two
 * strings with the same hash are never confused. Keys cannot be removed.
 */
#pragma once

#include "base/map.h"
#include "base/text.h"

/*
 * A key is any sequence of bytes, together with a `tag` that keeps equal strings of different kinds
 * apart. Only the low 32 bits of the tag are hashed, so its most varied part belongs there.
 */
struct string_key {
	const void *bytes;
	size_t length;
	uint64_t tag;
};

static inline struct string_key tagged_key(const char *string, uint64_t tag)
{
	return (struct string_key){ string, strlen(string), tag };
}

static inline struct string_key string_key(const char *string)
{
	return tagged_key(string, 0);
}

struct string_map_entry {
	void *value;
	uint64_t tag;
	size_t length;
	char key[]; /* the key's `length` bytes, followed by a NUL */
};

/* A zeroed map is empty. */
struct string_map {
	struct map entries;
};

/* Returns the key's value, or NULL if the map lacks the key. */
void *string_map_get(const struct string_map *map, struct string_key key);
/* Sets the key's value. Returns the previous value, or NULL if the key is new. */
void *string_map_put(struct string_map *map, struct string_key key, void *value);
/*
 * Returns the key's entry, which is added with a NULL value if the key is new. The entry, and so
 * its copy of the key, stays at the same address until the map is destroyed.
 */
struct string_map_entry *string_map_enter(struct string_map *map, struct string_key key);

/*
 * Empties the map and frees its keys. Calls `destroy_value`, unless NULL, on each non-NULL value.
 */
void string_map_destroy(struct string_map *map, void (*destroy_value)(void *));

static inline size_t string_map_count(const struct string_map *map)
{
	return map->entries.count;
}

/* Loops over the entries in no particular order. The loop must not add a key. */
#define string_map_for_each(entry, map) \
	map_for_each (struct string_map_entry, entry, &(map)->entries)
