#include "patch/code_map.h"

#include <stdlib.h>

#include "base/memory.h"

void code_map_destroy(struct code_map *map)
{
	free(map->bytes);
	free(map->marks);
	free(map->fragments);
	free(map->transfers);
	free(map->branches);
}

bool code_map_decode(const struct code_map *map, uint32_t address, struct x86_instruction *ret)
{
	return code_marks(map, address) & MARK_START &&
	       x86_decode(map->bytes + (address - map->low), map->high - address, address, ret);
}

size_t search_by_address(const void *items, size_t count, size_t item_size, uint64_t key)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (*(const uint32_t *)((const char *)items + middle * item_size) < key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

int compare_by_address(const void *a, const void *b)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
	return (x > y) - (x < y);
}

const struct fragment *fragments_find(const struct fragment *fragments, size_t count,
				      uint64_t address)
{
	size_t after = search_by_address(fragments, count, sizeof(*fragments), address + 1);
	return after && address < fragments[after - 1].end ? &fragments[after - 1] : NULL;
}
