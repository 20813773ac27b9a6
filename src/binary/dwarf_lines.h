/* Finds the source file and line of an instruction, from DWARF, through any inlined calls. */
#pragma once

#include "binary/elf_object.h"
#include "event/source_location.h"

/*
 * An instruction's source locations, innermost first. Each one but the last is in a function that
 * was inlined at the next location.
 */
struct source_locations {
	struct source_location items[SOURCE_LOCATIONS_MAX];
	size_t count;
};

/*
 * Finds the source locations of the instruction at `address`. `ret->count` is 0 if there is no
 * debug information for it. The strings belong to `object`.
 */
void source_locations_find(struct elf_object *object, uint64_t address,
			   struct source_locations *ret);
