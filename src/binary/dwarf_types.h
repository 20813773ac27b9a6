/*
 * Interprets the types that DWARF describes: their members, how they are shown as fields, and how
 * they are passed to functions.
 */
#pragma once

#include <elfutils/libdw.h>

#include "binary/prototype.h"

/*
 * Implements for DWARF the operations of `struct c_types`, by which --fetch inspects types. The
 * number that stands for a type is the address in memory of the type's DWARF entry.
 */
struct dwarf_types {
	struct c_types base;
	Dwarf *dwarf;
};

struct dwarf_types dwarf_types(Dwarf *dwarf);

/*
 * Finds the type of a parameter or member, of a function's result, or of what a pointer or array
 * holds, without its typedefs and qualifiers. Returns false if `entry` has no type, as for void.
 */
bool dwarf_type_of(Dwarf_Die *entry, Dwarf_Die *ret);

/*
 * How the calling convention passes a value: in general registers while any are left, in a
 * floating-point register, always on the stack, or in a way that weft cannot be sure of.
 */
enum passing_kind { PASSED_IN_WORDS, PASSED_AS_FLOAT, PASSED_IN_MEMORY, PASSED_UNKNOWN };

struct passing {
	enum passing_kind kind;
	unsigned words; /* the value's size in 8-byte words */
};

/* Returns how the C calling convention passes a value of `type`. */
struct passing dwarf_passing(Dwarf_Die *type);
