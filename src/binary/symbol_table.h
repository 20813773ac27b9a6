/* The symbols of a program, a library or the kernel, in the order of their addresses. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

enum symbol_kind { SYMBOL_FUNCTION, SYMBOL_RESOLVER, SYMBOL_DATA };

/* Its strings are borrowed. */
struct symbol {
	const char *name;
	const char *version; /* or a kernel's module, or NULL */
	uint64_t address;
	uint64_t size; /* or 0 if it is not known */
	uint8_t kind;
	bool is_global;
	bool is_old_version;
};

struct symbol_table {
	struct symbol *items;
	size_t count;
	struct text string_data; /* what the names may point into */
};

void symbol_table_destroy(struct symbol_table *table);

/* After adding them. Of those at one address, the one that users would know comes first. */
void symbol_table_sort(struct symbol_table *table);

/* The function that an address is in, or NULL. One without a size reaches to the next. */
const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address);

/* By its exact name, or NULL. */
const struct symbol *symbol_table_named(const struct symbol_table *table, const char *name);

/* What the suffix that a compiler adds to a function's name says of the code. */
enum symbol_variant {
	VARIANT_NONE,
	VARIANT_RENAMED, /* the function itself, as in "f.lto_priv.0" */
	VARIANT_CLONE,	 /* a whole copy that may take other arguments, as in "f.isra.0" */
	VARIANT_PART,	 /* what is left after the function's head, as in "f.part.0" */
};

enum symbol_variant symbol_variant(const char *name);
/* The length of a name without such suffixes. */
size_t symbol_source_length(const char *name);
/* Whether two symbols have the same name but for such suffixes. */
bool symbols_share_source(const struct symbol *a, const struct symbol *b);

/* Without parameters, for the caller to free. */
char *symbol_plain_name(const struct symbol *symbol);

/* Returns the demangled name with its parameters for the caller to free, or NULL if it has none. */
char *symbol_full_name(const struct symbol *symbol);

/* The table must be destroyed after a failure too. */
struct error *kallsyms_read(struct symbol_table *ret);
