/* What DWARF says of an object's functions. */
#pragma once

#include "symbols/object.h"
#include "symbols/prototype.h"

/* False if it says nothing of the one that begins there. The caller frees the parameters. */
bool debug_info_prototype(struct object *object, uint64_t address, struct prototype *ret);

void debug_info_destroy(struct debug_info *info);

/* NULL if there is none. */
Dwarf *debug_info_dwarf(struct object *object);
/* The unit that an address is in, and the function of which a part begins there. */
bool debug_info_unit(struct object *object, uint64_t address, Dwarf_Die *ret);
bool debug_info_function(struct object *object, uint64_t address, Dwarf_Die *ret);
