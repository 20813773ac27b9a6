#include "binary/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <stdlib.h>

#include "base/map.h"
#include "binary/dwarf_types.h"
#include "binary/zstd_sections.h"

struct unit_range {
	uint64_t start;
	uint64_t end;
	Dwarf_Die unit;
};

struct debug_info {
	struct dwarf_types types;
	Dwarf *alt_dwarf;
	struct strings expanded_sections;
	struct unit_range *ranges; /* read from the units, since clang writes no .debug_aranges */
	size_t range_count;
	struct map indexed_units; /* the set of units whose functions are in `functions` */
	struct map functions;	  /* each entry's address in memory, by where its code begins */
};

static bool has_alt_file(Dwarf *dwarf)
{
	return dwelf_dwarf_gnu_debugaltlink(dwarf, &(const char *){ 0 }, &(const void *){ 0 });
}

/*
 * Left to itself, libdw would open whatever path a file names as its dwz file, even a pipe or a
 * device. So weft supplies the dwz file, and without one it does not read the DWARF at all.
 */
static Dwarf *open_dwarf(Elf *elf, Elf *alt_elf, Dwarf **ret_alt)
{
	Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (!dwarf || !has_alt_file(dwarf))
		return dwarf;
	if (alt_elf)
		*ret_alt = dwarf_begin_elf(alt_elf, DWARF_C_READ, NULL);
	if (!*ret_alt || has_alt_file(*ret_alt)) {
		dwarf_end(dwarf);
		return NULL;
	}
	dwarf_setalt(dwarf, *ret_alt);
	return dwarf;
}

struct debug_info *debug_info_create(Elf *elf, Elf *alt_elf)
{
	struct debug_info *info = xcalloc(1, sizeof(*info));
	zstd_sections_expand(elf, &info->expanded_sections);
	zstd_sections_expand(alt_elf, &info->expanded_sections);
	Dwarf *dwarf = open_dwarf(elf, alt_elf, &info->alt_dwarf);
	info->types = dwarf_types(dwarf);
	Dwarf_Die unit;
	for (Dwarf_CU *at = NULL;
	     dwarf && dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
		Dwarf_Addr base, start, end;
		for (ptrdiff_t next = 0;
		     unit.addr && (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
			*array_push(info->ranges, info->range_count) =
				(struct unit_range){ start, end, unit };
	}
	return info;
}

void debug_info_destroy(struct debug_info *info)
{
	if (!info)
		return;
	dwarf_end(info->types.dwarf);
	dwarf_end(info->alt_dwarf);
	strings_destroy(&info->expanded_sections);
	map_destroy(&info->indexed_units, NULL);
	map_destroy(&info->functions, NULL);
	free(info->ranges);
	free(info);
}

static int index_function(Dwarf_Die *function, void *argument)
{
	struct debug_info *info = argument;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(function, next, &base, &start, &end)) > 0;)
		map_put(&info->functions, start, function->addr);
	return DWARF_CB_OK;
}

Dwarf *debug_info_dwarf(const struct debug_info *info)
{
	return info->types.dwarf;
}

const struct c_types *debug_info_types(const struct debug_info *info)
{
	return &info->types.base;
}

bool debug_info_unit_at(const struct debug_info *info, uint64_t address, Dwarf_Die *ret)
{
	for (const struct unit_range *range = info->ranges;
	     range < info->ranges + info->range_count; range++) {
		*ret = range->unit;
		// Code that the linker discarded has the address 0.
		if (range->start && address >= range->start && address < range->end)
			return true;
	}
	return false;
}

bool debug_info_function_at(struct debug_info *info, uint64_t address, Dwarf_Die *ret)
{
	for (struct unit_range *range = info->ranges; range < info->ranges + info->range_count;
	     range++)
		if (address >= range->start && address < range->end &&
		    !map_put(&info->indexed_units, (uintptr_t)range->unit.addr, info))
			dwarf_getfuncs(&range->unit, index_function, info, 0);
	void *entry = map_get(&info->functions, address);
	return entry && dwarf_die_addr_die(info->types.dwarf, entry, ret);
}

Dwarf_Die debug_info_origin(Dwarf_Die *entry)
{
	enum { LINKS_MAX = 8 };
	Dwarf_Die origin = *entry, next;
	Dwarf_Attribute attribute;
	for (int i = 0;
	     i < LINKS_MAX &&
	     dwarf_formref_die(dwarf_attr(&origin, DW_AT_abstract_origin, &attribute), &next);
	     i++)
		origin = next;
	return origin;
}
