/*
 * Works out from DWARF what a function's parameters and result are, and where a probe can read
 * them.
 */
#pragma once

#include "binary/elf_object.h"
#include "binary/prototype.h"

/*
 * Describes the parameters and result of the function that begins at `address`. A parameter whose
 * location is uncertain is left out. Returns false if DWARF does not describe the function, or
 * leaves all its parameters uncertain. The caller frees `ret->parameters`.
 */
bool dwarf_function_prototype(struct elf_object *object, uint64_t address, struct prototype *ret);

/*
 * Describes the parameters of `copy`, a compiler's clone or inlined copy of a function, at
 * `address`. The result lists each parameter of the source's function that is not a float. Those
 * that cannot be read there are PARAMETER_UNAVAILABLE. If `is_described` is false, the locations in
 * `copy` do not apply at `address`, so all the parameters are unavailable. The caller frees
 * `ret->parameters`.
 */
void dwarf_copy_prototype(struct elf_object *object, Dwarf_Die *copy, uint64_t address,
			  bool is_described, struct prototype *ret);
