/*
 * Finds, from DWARF, the places where a compiler has inlined each function, so that a probe on a
 * function can also cover its inlined calls.
 */
#pragma once

#include "binary/elf_object.h"

/* One place where a function's body has been inlined. */
struct inlined_copy {
	uint64_t address; /* where the inlined call begins */
	Dwarf_Die entry;  /* the call's DW_TAG_inlined_subroutine */
	/*
	 * Whether `entry` describes this very copy, so that its locations for the parameters apply.
	 * They do not if the compiler has duplicated the call, as in an unrolled loop, and `entry`
	 * describes another of the duplicates.
	 */
	bool is_described;
	/*
	 * Whether the compiler recorded where the call begins. If not, `address` is merely the
	 * copy's first instruction.
	 */
	bool is_marked;
};

/* All the inlined copies of the functions with one name, from every compilation unit. */
struct inlined_function {
	char *name; /* mangled, if the function has a mangled name */
	struct inlined_copy *copies;
	size_t copy_count;
};

struct inlined_index;

/* Indexes every inlined call in `object`. This reads all of its DWARF, and so can be slow. */
struct inlined_index *inlined_index_create(struct elf_object *object);
void inlined_index_destroy(struct inlined_index *index);

/*
 * Returns a table with one symbol for each inlined function, for searching by name. The symbols'
 * addresses are not real, and mean something only to inlined_function_of().
 */
const struct symbol_table *inlined_names(const struct inlined_index *index);

/* Returns the function that a symbol from inlined_names() stands for. */
struct inlined_function *inlined_function_of(const struct inlined_index *index,
					     const struct symbol *name);

/*
 * Returns the inlined copies of the function whose out-of-line code begins at `address`, or NULL if
 * that function was never inlined.
 */
struct inlined_function *inlined_function_at(struct inlined_index *index, uint64_t address);

/*
 * Adds the copies of `function` that only the line table shows, such as those in an unrolled loop,
 * and sorts all its copies by address. Call this before using the copies.
 */
void inlined_function_complete(struct inlined_index *index, struct inlined_function *function);
