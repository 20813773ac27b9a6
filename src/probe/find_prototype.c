#include "probe/find_prototype.h"

#include "binary/dwarf_functions.h"

/* Counts the kernel's symbols with a name. With of_clones, returns 1 if that name has clones. */
static size_t count_named(struct kernel_catalog *catalog, const char *name, bool of_clones)
{
	const struct symbol_table *table = &catalog->kallsyms;
	struct map *counts = &catalog->kallsyms_name_counts;
	for (size_t i = counts->count ? table->count : 0; i < table->count; i++) {
		const char *own = table->items[i].name;
		uint64_t key = bytes_hash(HASH_START, own, strlen(own));
		map_put(counts, key, (void *)((uintptr_t)map_get(counts, key) + 1));
		if (symbol_variant(own) == VARIANT_CLONE)
			map_put(counts, ~bytes_hash(HASH_START, own, symbol_source_length(own)),
				(void *)1);
	}
	uint64_t key = bytes_hash(HASH_START, name, strlen(name));
	return (uintptr_t)map_get(counts, of_clones ? ~key : key);
}

static bool has_namesakes(struct kernel_catalog *catalog, const struct symbol *symbol)
{
	return count_named(catalog, symbol->name, false) > 1;
}

static void find_kernel_prototype(struct kernel_catalog *catalog, struct probe *probe)
{
	// BTF may know it only by another of its names. BTF has no addresses, so its entry for a
	// name that several functions have could describe any of them.
	const struct symbol_table *table = &catalog->kallsyms;
	const struct symbol *symbol = probe->symbol;
	while (symbol > table->items && symbol[-1].address == probe->address)
		symbol--;
	for (; symbol < table->items + table->count && symbol->address == probe->address &&
	       !probe->btf_name;
	     symbol++)
		if (!symbol->version && !has_namesakes(catalog, symbol) &&
		    types_prototype(&catalog->kernel.types, symbol->name, &probe->prototype))
			probe->btf_name = symbol->name;
}

void probe_find_prototype(struct kernel_catalog *catalog, struct probe *probe)
{
	Dwarf_Die clone;
	if (!probe->object) {
		probe->has_namesakes = has_namesakes(catalog, probe->symbol);
		probe->has_clones = count_named(catalog, probe->symbol->name, true);
		if (probe->is_start && !probe->is_copy)
			find_kernel_prototype(catalog, probe);
	} else if (probe_is_inlined(probe)) {
		debug_info_copy_prototype(probe->object, &probe->inlined.entry, probe->address,
					  probe->inlined.is_described, &probe->prototype);
	} else if (probe->is_copy) {
		if (debug_info_function(probe->object, probe->address, &clone))
			debug_info_copy_prototype(probe->object, &clone, probe->probe_address, true,
						  &probe->prototype);
	} else if (probe->is_start &&
		   !(probe->is_resolver && probe->address == probe->symbol->address) &&
		   !debug_info_prototype(probe->object, probe->address, &probe->prototype)) {
		probe->prototype = (struct prototype){ 0 };
	}
}
