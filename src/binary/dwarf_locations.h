/* Interprets the DWARF location expressions that say where a parameter's value is. */
#pragma once

#include "binary/elf_object.h"
#include "binary/prototype.h"

/*
 * Sets the `form`, `dwarf_register` and `offset` of `parameter` to where its DWARF `entry` says
 * that the value is at `address`. The form is PARAMETER_UNAVAILABLE if the value is optimised out
 * there, or if its expression is too complex.
 */
void parameter_locate(struct elf_object *object, Dwarf_Die *entry, uint64_t address,
		      struct parameter *parameter);
