#include "probe/find_prototype.h"

#include <stdlib.h>

#include "base/memory.h"
#include "binary/dwarf_prototypes.h"

/* How the kernel's symbols use one name. */
struct name_uses {
	size_t count;
	bool has_clones;
};

/* Returns the first symbol in the table that has the same address as `symbol`. */
static const struct symbol *first_alias(const struct symbol_table *table,
					const struct symbol *symbol)
{
	while (symbol > table->items && symbol[-1].address == symbol->address)
		symbol--;
	return symbol;
}

static void add_aliases(struct kernel_catalog *catalog, const struct symbol *symbol)
{
	const struct symbol_table *table = &catalog->kallsyms;
	for (const struct symbol *alias = first_alias(table, symbol);
	     alias < table->items + table->count && alias->address == symbol->address; alias++)
		free(string_map_put(&catalog->kallsyms_name_uses, string_key(alias->name),
				    xcalloc(1, sizeof(struct name_uses))));
}

/* Counts the uses of every name that the source's kernel probes have, in one pass over kallsyms. */
static void count_name_uses(struct kernel_catalog *catalog, const struct kernel_source *source)
{
	const struct event_sites *sites = &catalog->sites;
	for (const struct event_site *site = sites->items; site < sites->items + sites->count;
	     site++)
		if (site->source == source && !probe_of(site)->object)
			add_aliases(catalog, probe_of(site)->symbol);

	const struct string_map *names = &catalog->kallsyms_name_uses;
	for (size_t i = 0; i < catalog->kallsyms.count; i++) {
		const char *name = catalog->kallsyms.items[i].name;
		struct name_uses *uses = string_map_get(names, string_key(name));
		if (uses)
			uses->count++;
		if (symbol_variant(name) == VARIANT_CLONE &&
		    (uses = string_map_get(
			     names, (struct string_key){ name, symbol_source_length(name), 0 })))
			uses->has_clones = true;
	}
}

static const struct name_uses *uses_of(const struct kernel_catalog *catalog,
				       const struct symbol *symbol)
{
	return string_map_get(&catalog->kallsyms_name_uses, string_key(symbol->name));
}

static void find_kernel_prototype(struct kernel_catalog *catalog, struct probe *probe)
{
	// BTF may know the function only by another of its names. BTF has no addresses, so its
	// entry for a name that several functions have could describe any of them.
	const struct symbol_table *table = &catalog->kallsyms;
	for (const struct symbol *symbol = first_alias(table, probe->symbol);
	     symbol < table->items + table->count && symbol->address == probe->address &&
	     !probe->btf_name;
	     symbol++)
		if (!symbol->version && uses_of(catalog, symbol)->count == 1 &&
		    kernel_types_prototype(&catalog->kernel.types, symbol->name, &probe->prototype))
			probe->btf_name = symbol->name;
}

void probe_find_prototype(struct kernel_catalog *catalog, const struct event_site *site)
{
	struct probe *probe = probe_of(site);
	Dwarf_Die clone;
	if (!probe->object) {
		if (!string_map_count(&catalog->kallsyms_name_uses))
			count_name_uses(catalog, site->source);
		probe->has_namesakes = uses_of(catalog, probe->symbol)->count > 1;
		probe->has_clones = uses_of(catalog, probe->symbol)->has_clones;
		if (probe->is_start && !probe->is_copy)
			find_kernel_prototype(catalog, probe);
	} else if (probe_is_inlined(probe)) {
		dwarf_copy_prototype(probe->object, &probe->inlined.entry, probe->address,
				     probe->inlined.is_described, &probe->prototype);
	} else if (probe->is_copy) {
		if (object_function_entry(probe->object, probe->address, &clone))
			dwarf_copy_prototype(probe->object, &clone, probe->probe_address, true,
					     &probe->prototype);
	} else if (probe->is_start &&
		   !(probe->is_resolver && probe->address == probe->symbol->address) &&
		   !dwarf_function_prototype(probe->object, probe->address, &probe->prototype)) {
		probe->prototype = (struct prototype){ 0 };
	}
}
