/* Builds the map of a file's code, by decoding all of it and following its jumps. */
#pragma once

#include "patch/code_map.h"

/*
 * Fills in the zeroed `map` for `object`. Returns NULL, or the reason why nothing in the file can
 * be patched, for the user. The caller destroys `map` in either case.
 */
const char *code_scan(struct code_map *map, const struct elf_object *object);
