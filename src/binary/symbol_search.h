/*
 * Finds the functions in a symbol table that a user means by a name or a pattern, and explains a
 * name that finds none or is ambiguous.
 */
#pragma once

#include "base/string_map.h"
#include "binary/symbol_table.h"

/* The symbols that a search found. They belong to the table, and the caller frees `items`. */
struct symbol_matches {
	const struct symbol **items;
	size_t count;
};

/*
 * Finds the functions that match `typed`, the name that the user typed. The name may be mangled or
 * not, and may have a parameter list, an @VERSION or, if `is_wild`, wildcards. A plain name also
 * matches the compiler's variants of the function, such as "f.isra.0". Each address is listed once,
 * and there may be no matches.
 */
void symbol_table_collect(const struct symbol_table *table, const char *typed, bool is_wild,
			  struct symbol_matches *ret);

/*
 * Finds the functions that match `typed`, as symbol_table_collect() does, but returns an error with
 * suggestions if there is none, or if a name without wildcards matches several overloads.
 */
struct error *symbol_table_match(const struct symbol_table *table, const char *typed, bool is_wild,
				 struct symbol_matches *ret);

/*
 * Records `symbol` in `overloads`, a map that tracks which names, without their parameters, belong
 * to more than one function. The map borrows the symbol.
 */
void overloads_note(struct string_map *overloads, const struct symbol *symbol);

/* Returns whether overloads_note() has seen several different functions called `plain_name`. */
bool overloads_have(const struct string_map *overloads, const char *plain_name);
