#include "base/string_map.h"

#include <stdlib.h>

#include "base/memory.h"

/*
 * Returns the key's entry, or NULL. Entries are stored under their hash or, if another key has that
 * number, under the next free one. `*ret_number` is set to the number where the search ended.
 */
static struct string_map_entry *find(const struct string_map *map, struct string_key key,
				     uint64_t *ret_number)
{
	for (*ret_number = bytes_hash(HASH_START, key.bytes, key.length) ^ key.tag << 32;;
	     ++*ret_number) {
		struct string_map_entry *entry = map_get(&map->entries, *ret_number);
		if (!entry || (entry->tag == key.tag && entry->length == key.length &&
			       (!key.length || memcmp(entry->key, key.bytes, key.length) == 0)))
			return entry;
	}
}

void *string_map_get(const struct string_map *map, struct string_key key)
{
	const struct string_map_entry *entry = find(map, key, &(uint64_t){ 0 });
	return entry ? entry->value : NULL;
}

struct string_map_entry *string_map_enter(struct string_map *map, struct string_key key)
{
	uint64_t number;
	struct string_map_entry *entry = find(map, key, &number);
	if (entry)
		return entry;
	entry = xcalloc(1, sizeof(*entry) + key.length + 1);
	entry->tag = key.tag;
	entry->length = key.length;
	if (key.length)
		memcpy(entry->key, key.bytes, key.length);
	map_put(&map->entries, number, entry);
	return entry;
}

void *string_map_put(struct string_map *map, struct string_key key, void *value)
{
	struct string_map_entry *entry = string_map_enter(map, key);
	void *previous = entry->value;
	entry->value = value;
	return previous;
}

void string_map_destroy(struct string_map *map, void (*destroy_value)(void *))
{
	string_map_for_each (entry, map)
		if (destroy_value && entry->value)
			destroy_value(entry->value);
	map_destroy(&map->entries, free);
}
