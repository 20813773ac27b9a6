/*
 * The symbols of a program, a library or the kernel, sorted by address, and the forms of their
 * names.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

/* SYMBOL_IFUNC is a resolver, which chooses the real function when the program is loaded. */
enum symbol_kind { SYMBOL_FUNCTION, SYMBOL_IFUNC, SYMBOL_DATA };

/* A function or a variable. It borrows its strings from the ELF file or from its table. */
struct symbol {
	const char *name;
	const char *version; /* the symbol's version, or in the kernel its module; may be NULL */
	uint64_t address;
	uint64_t size; /* the size in bytes, or 0 if unknown */
	uint8_t kind;  /* what the symbol names, as an enum symbol_kind */
	bool is_global;
	bool is_old_version; /* the symbol is not the default version of its name */
};

struct symbol_table {
	struct symbol *items;
	size_t count;
	struct text string_data; /* holds the names, if they were read from a text file */
};

void symbol_table_destroy(struct symbol_table *table);

/*
 * Sorts the table by address, which must be done after adding symbols. Among the aliases at one
 * address, the name that users are most likely to know comes first.
 */
void symbol_table_sort(struct symbol_table *table);

/*
 * Returns the function that contains `address`, or NULL. A symbol of unknown size is taken to
 * extend to the next symbol.
 */
const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address);

/*
 * Returns the first symbol called exactly `name`, ignoring those with `is_old_version`, or NULL.
 * This is a linear search.
 */
const struct symbol *symbol_table_find(const struct symbol_table *table, const char *name);

/* What a suffix that the compiler added to a function's name says about the code. */
enum symbol_variant {
	VARIANT_NONE,
	VARIANT_RENAMED, /* the function itself, as in "f.lto_priv.0" */
	VARIANT_CLONE,	 /* a whole copy that may take other arguments, as in "f.isra.0" */
	VARIANT_PART,	 /* the rest of a function whose head was split off, as in "f.part.0" */
};

/*
 * Returns which kind of compiler-made variant of a function the symbol `name` is, by its suffixes.
 */
enum symbol_variant symbol_variant(const char *name);

/* Returns the length of `name` without the suffixes, such as ".isra.0", that the compiler added. */
size_t symbol_source_length(const char *name);

/* Returns whether two symbols have the same name, apart from suffixes that the compiler added. */
bool symbols_share_source(const struct symbol *a, const struct symbol *b);

/* Returns the symbol's name, demangled if need be but without parameters. The caller frees it. */
char *symbol_plain_name(const struct symbol *symbol);

/*
 * Returns the symbol's demangled name with its parameters, which the caller frees, or NULL if the
 * name is not mangled.
 */
char *symbol_full_name(const struct symbol *symbol);

/*
 * Reads the kernel's symbols from /proc/kallsyms, and fails if their addresses are hidden from this
 * user. The caller must destroy `ret` even after a failure.
 */
struct error *kallsyms_read(struct symbol_table *ret);
