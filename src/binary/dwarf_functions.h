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
