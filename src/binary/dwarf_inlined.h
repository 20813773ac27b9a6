/* The places where a compiler has inlined a file's functions, according to its DWARF. */
#pragma once

#include "binary/elf_object.h"

struct inlined_copy {
	uint64_t address; /* where a call begins */
	Dwarf_Die entry;  /* its DW_TAG_inlined_subroutine */
	/* If false, the entry describes another copy, and its parameters' locations do not apply.
	 */
	bool is_described;
	/* If false, the compiler does not say where calls begin, and this is its first instruction.
	 */
	bool is_marked;
};

/* All the copies that have one name, from any compilation unit. */
struct inlined_function {
	char *name; /* mangled if the function has such a name */
	struct inlined_copy *copies;
	size_t copy_count;
};

struct inlined_index;

/* Reads all of the object's DWARF. */
struct inlined_index *inlined_index_create(struct object *object);
void inlined_index_destroy(struct inlined_index *index);

/* Has a symbol for each function, whose address is only good for inlined_function_of(). */
const struct symbol_table *inlined_names(const struct inlined_index *index);
struct inlined_function *inlined_function_of(const struct inlined_index *index,
					     const struct symbol *name);

/* Returns the function whose out-of-line code begins at an address, if it is also inlined. */
struct inlined_function *inlined_function_at(struct inlined_index *index, uint64_t address);

/* Adds the copies that only the line table knows, and sorts the function's copies by address. */
void inlined_function_complete(struct inlined_index *index, struct inlined_function *function);
