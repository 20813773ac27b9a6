/* What DWARF says of an object's functions. */
#pragma once

#include "binary/elf_object.h"
#include "binary/prototype.h"

/* False if it says nothing of the one that begins there. The caller frees the parameters. */
bool debug_info_prototype(struct object *object, uint64_t address, struct prototype *ret);

/*
 * The same for a clone or an inlined copy that begins at an address. It has every parameter of the
 * source's function. Unless is_described, none of them can be read.
 */
void debug_info_copy_prototype(struct object *object, Dwarf_Die *copy, uint64_t address,
			       bool is_described, struct prototype *ret);

/* Returns the entry that describes the source of a copy or of its parameter, or else the entry. */
Dwarf_Die debug_info_origin(Dwarf_Die *entry);

void debug_info_destroy(struct debug_info *info);

/* NULL if there is none. */
Dwarf *debug_info_dwarf(struct object *object);
/* The unit that an address is in, and the function of which a part begins there. */
bool debug_info_unit(struct object *object, uint64_t address, Dwarf_Die *ret);
bool debug_info_function(struct object *object, uint64_t address, Dwarf_Die *ret);
