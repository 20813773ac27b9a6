/* Finds the functions that a user means by a name. */
#pragma once

#include "base/map.h"
#include "binary/symbol_table.h"

struct symbol_matches {
	const struct symbol **items;
	size_t count;
};

/*
 * The functions that a user means by a name: mangled or not, with or without parameters, a version
 * or wildcards. A plain name also means the compiler's variants of the function. Each address comes
 * once.
 */
void symbol_table_collect(const struct symbol_table *table, const char *typed, bool is_wild,
			  struct symbol_matches *ret);

/* The same, but finding none is an error, and so is a plain name that fits several overloads. */
struct error *symbol_table_match(const struct symbol_table *table, const char *typed, bool is_wild,
				 struct symbol_matches *ret);

/* These find the plain names that several functions share. The map borrows the symbols. */
void overloads_note(struct map *overloads, const struct symbol *symbol);
bool overloads_have(const struct map *overloads, const char *plain_name);
