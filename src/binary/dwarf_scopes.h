/*
 * Finds the namespaces and classes that enclose a DWARF entry. An entry has no link to its parent,
 * and libdw finds one by reading the whole unit each time, which is too slow for many entries.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"
#include "base/text.h"

/* Remembers the children of each scope that has been searched. A zeroed cache is empty. */
struct scope_cache {
	struct map children; /* each scope's children, by the address of its entry */
};

/* Frees the cache's memory, and leaves it empty and ready to be used again. */
void scope_cache_clear(struct scope_cache *cache);

/* Appends the names of the scopes that enclose `entry`, outermost first, as in "std::vector::". */
void scope_cache_put_names(struct scope_cache *cache, Dwarf_Die *entry, struct text *out);
