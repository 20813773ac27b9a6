/* Divides a file's code into fragments, by its symbols and its unwinding entries. */
#pragma once

#include "binary/exception_tables.h"
#include "patch/code_map.h"

/* The executable sections of a file, in the order of their addresses. */
struct code_sections {
	struct address_range *items;
	size_t count;
};

/*
 * Copies the file's code into the zeroed `map`, and lists its sections. Returns NULL, or the reason
 * why nothing in the file can be patched. The caller frees `ret->items` in either case.
 */
const char *code_map_load(struct code_map *map, const struct elf_object *object,
			  struct code_sections *ret);

/* Lists the map's fragments, and marks their starts and all symbols as ways in. */
void code_map_find_fragments(struct code_map *map, const struct code_sections *sections,
			     const struct exception_tables *tables);
