/* Where DWARF's location expressions say that a parameter's value is. */
#pragma once

#include "binary/elf_object.h"
#include "binary/prototype.h"

/*
 * Sets the parameter's form, register and offset to what holds at an address. The form is
 * PARAMETER_GONE if the value is optimized out there, or if its expression is not a simple one.
 */
void parameter_locate(struct object *object, Dwarf_Die *entry, uint64_t address,
		      struct parameter *parameter);
