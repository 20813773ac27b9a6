/* Interprets the DWARF location expressions that say where a parameter's value is. */
#pragma once

#include "binary/elf_object.h"
#include "binary/prototype.h"

/*
 * Finds from a parameter's DWARF `entry` where its value is when the code at `address` runs, and
 * sets the `form`, `dwarf_register` and `offset` of `parameter` accordingly. The form is
 * PARAMETER_UNAVAILABLE if the value is optimised out there, or if its expression is too complex.
 */
void parameter_locate(struct elf_object *object, Dwarf_Die *entry, uint64_t address,
		      struct parameter *parameter);
