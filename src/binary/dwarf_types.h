/* DWARF's types. One is known by the address of its entry. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/prototype.h"

struct dwarf_types {
	struct c_types base;
	Dwarf *dwarf;
};

struct dwarf_types dwarf_types(Dwarf *dwarf);

/* The type of a function, a parameter or a member, without typedefs and qualifiers. */
bool dwarf_type_of(Dwarf_Die *entry, Dwarf_Die *ret);

enum passing_kind { PASSED_IN_WORDS, PASSED_AS_FLOAT, PASSED_IN_MEMORY, PASSED_UNKNOWN };

struct passing {
	enum passing_kind kind;
	unsigned words;
};

struct passing dwarf_passing(Dwarf_Die *type);
