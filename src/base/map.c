#include "base/map.h"

#include <stdlib.h>

#include "base/memory.h"

static struct map_entry *map_find(const struct map *map, uint64_t key)
{
	uint64_t hash = (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15);
	for (size_t i = hash >> 32;; i++) {
		struct map_entry *entry = &map->entries[i & (map->capacity - 1)];
		if (!entry->value || entry->key == key)
			return entry;
	}
}

void *map_get(const struct map *map, uint64_t key)
{
	return map->count ? map_find(map, key)->value : NULL;
}

static void map_grow(struct map *map)
{
	struct map old = *map;
	map->capacity = old.capacity ? 2 * old.capacity : 16;
	map->entries = xcalloc(map->capacity, sizeof(*map->entries));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.entries[i].value)
			*map_find(map, old.entries[i].key) = old.entries[i];
	free(old.entries);
}

void *map_put(struct map *map, uint64_t key, void *value)
{
	if (2 * map->count >= map->capacity)
		map_grow(map);
	struct map_entry *entry = map_find(map, key);
	void *old = entry->value;
	map->count += !old;
	*entry = (struct map_entry){ key, value };
	return old;
}

void *map_take(struct map *map, uint64_t key)
{
	void *value = map_get(map, key);
	if (!value)
		return NULL;
	size_t at = map_find(map, key) - map->entries;
	map->entries[at].value = NULL;
	map->count--;
	// A search for the following entries could stop at the new gap, so insert them again.
	while (map->entries[at = (at + 1) % map->capacity].value) {
		struct map_entry entry = map->entries[at];
		map->entries[at].value = NULL;
		*map_find(map, entry.key) = entry;
	}
	return value;
}

void map_destroy(struct map *map, void (*destroy_value)(void *))
{
	for (size_t i = 0; destroy_value && i < map->capacity; i++)
		if (map->entries[i].value)
			destroy_value(map->entries[i].value);
	free(map->entries);
	*map = (struct map){ 0 };
}
