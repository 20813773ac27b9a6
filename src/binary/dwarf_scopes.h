/*
 * The namespaces and classes that a DWARF entry is in. An entry has no link to its parent, and
 * libdw finds one by reading the whole unit each time, which is too slow for many entries.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/map.h"
#include "base/text.h"

/* Starts as all zeros. */
struct scope_cache {
	struct map children; /* by the address of their parent */
};

/* The cache may be used again afterwards. */
void scope_cache_clear(struct scope_cache *cache);

/* Appends the names of the entry's scopes, outermost first and each followed by "::". */
void scope_cache_put_names(struct scope_cache *cache, Dwarf_Die *entry, struct text *out);
