/* From an instruction to the source. */
#pragma once

#include "binary/elf_object.h"
#include "event/source_location.h"

struct source_locations {
	struct source_location
		items[SOURCE_LOCATIONS_MAX]; /* innermost first; the last is not inlined */
	size_t count;
};

/* The strings are the object's. There are none without debug information. */
void lines_find(struct object *object, uint64_t address, struct source_locations *ret);
