/* Finds the ways into a file's code that are stored in its data. */
#pragma once

#include "patch/code_map.h"

/*
 * Marks each instruction whose address a relocation or a word of data holds, and pins restartable
 * sequences. The map's instructions must be known. Returns those addresses, sorted, for the caller
 * to free.
 */
uint32_t *code_map_mark_pointers(struct code_map *map, size_t *ret_count);
