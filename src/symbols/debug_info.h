/* What DWARF says of an object's functions. */
#pragma once

#include "symbols/object.h"
#include "symbols/prototype.h"

/* False if it says nothing of the one that begins there. The caller frees the parameters. */
bool debug_info_prototype(struct object *object, uint64_t address, struct prototype *ret);

void debug_info_destroy(struct debug_info *info);
