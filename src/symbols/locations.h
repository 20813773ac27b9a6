/* Where DWARF's location expressions say that a parameter's value is. */
#pragma once

#include "symbols/object.h"
#include "symbols/prototype.h"

/*
 * Sets the parameter's form, register and offset to what holds at an address. The form is
 * PARAMETER_GONE if the value is optimized out there, or if its expression is not a simple one.
 */
void parameter_locate(struct object *object, Dwarf_Die *entry, uint64_t address,
		      struct parameter *parameter);
