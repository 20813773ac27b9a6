#include "binary/dwarf_scopes.h"

#include <dwarf.h>
#include <stdlib.h>

#include "base/memory.h"

/* The children of one entry, in the order of their addresses. */
struct children {
	Dwarf_Die *items;
	size_t count;
};

static void destroy_children(void *children)
{
	free(((struct children *)children)->items);
	free(children);
}

void scope_cache_clear(struct scope_cache *cache)
{
	map_destroy(&cache->children, destroy_children);
	*cache = (struct scope_cache){ 0 };
}

static const struct children *children_of(struct scope_cache *cache, Dwarf_Die *parent)
{
	struct children *children = map_get(&cache->children, (uintptr_t)parent->addr);
	if (children)
		return children;
	children = xcalloc(1, sizeof(*children));
	map_put(&cache->children, (uintptr_t)parent->addr, children);
	Dwarf_Die child;
	for (int more = dwarf_child(parent, &child); more == 0;
	     more = dwarf_siblingof(&child, &child))
		*array_push(children->items, children->count) = child;
	return children;
}

/* Returns the child that is the entry or contains it, or NULL. */
static Dwarf_Die *child_toward(struct scope_cache *cache, Dwarf_Die *parent, const Dwarf_Die *entry)
{
	const struct children *children = children_of(cache, parent);
	size_t low = 0, high = children->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if ((uintptr_t)children->items[middle].addr <= (uintptr_t)entry->addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &children->items[low - 1] : NULL;
}

void scope_cache_put_names(struct scope_cache *cache, Dwarf_Die *entry, struct text *out)
{
	Dwarf_Die unit;
	for (Dwarf_Die *scope = dwarf_diecu(entry, &unit, NULL, NULL);
	     scope && (scope = child_toward(cache, scope, entry)) && scope->addr != entry->addr;) {
		const char *name = dwarf_diename(scope);
		if (name || dwarf_tag(scope) == DW_TAG_namespace)
			text_printf(out, "%s::", name ? name : "(anonymous namespace)");
	}
}
