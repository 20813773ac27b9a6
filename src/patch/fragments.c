#include "patch/fragments.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum { CODE_SIZE_MAX = 1 << 30 };

static bool has_text_relocations(const struct elf_object *object)
{
	size_t count;
	scoped_free struct relocation *relocations = elf_relocations(object->elf, &count);
	for (size_t i = 0; i < count; i++)
		if (object_offset_of(object, relocations[i].address, PF_X, &(uint64_t){ 0 }))
			return true;
	return false;
}

const char *code_map_load(struct code_map *map, const struct elf_object *object,
			  struct code_sections *ret)
{
	*ret = (struct code_sections){ 0 };
	map->object = object;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    !header.sh_size)
			continue;
		if (!object_bytes(object, header.sh_addr, header.sh_size) ||
		    (ret->count && header.sh_addr < ret->items[ret->count - 1].end))
			return "its file's sections do not match its segments";
		*array_push(ret->items, ret->count) =
			(struct address_range){ header.sh_addr, header.sh_addr + header.sh_size };
	}
	if (!ret->count)
		return "its file has no section headers to tell code from data";
	uint64_t low = ret->items->start, high = ret->items[ret->count - 1].end;
	if (!low || low > INT32_MAX || high > INT32_MAX || high - low > CODE_SIZE_MAX)
		return "its file's code lies at addresses that a jump cannot span";
	if (has_text_relocations(object))
		return "its file has text relocations";

	map->low = low;
	map->high = high;
	map->bytes = xcalloc(high - low, 1);
	map->marks = xcalloc(high - low, 1);
	for (const struct address_range *at = ret->items; at < ret->items + ret->count; at++)
		memcpy(map->bytes + (at->start - low),
		       object_bytes(object, at->start, at->end - at->start), at->end - at->start);
	return NULL;
}

/* A jump to a PLT stub leads to another file, so the stubs are left out of the fragments. */
static bool is_plt(const struct elf_object *object, struct address_range section)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	GElf_Shdr header;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (elf_find_section(object->elf, names[i], &header) &&
		    header.sh_addr == section.start)
			return true;
	return false;
}

/* Returns every function's extent, sorted. An `end` of 0 is unknown. */
static struct fragment *list_extents(struct code_map *map, const struct exception_tables *tables,
				     size_t *ret_count)
{
	const struct symbol_table *symbols = &map->object->symbols;
	struct fragment *extents =
		xcalloc(tables->function_count + symbols->count, sizeof(*extents));
	size_t count = 0;
	for (const struct address_range *at = tables->functions;
	     at < tables->functions + tables->function_count; at++)
		if (at->start >= map->low && at->start < at->end && at->end <= map->high)
			extents[count++] = (struct fragment){ at->start, at->end, DOUBT_NONE };
	for (const struct symbol *at = symbols->items; at < symbols->items + symbols->count; at++) {
		if (at->address < map->low || at->address >= map->high)
			continue;
		uint64_t size = MIN(at->size, map->high - at->address);
		if (at->kind == SYMBOL_DATA)
			code_mark(map, at->address, MAX(size, 1), MARK_PINNED);
		else
			extents[count++] = (struct fragment){ at->address,
							      size ? at->address + size : 0,
							      DOUBT_NONE };
	}
	qsort(extents, count, sizeof(*extents), compare_by_address);
	*ret_count = count;
	return extents;
}

void code_map_find_fragments(struct code_map *map, const struct code_sections *sections,
			     const struct exception_tables *tables)
{
	size_t count;
	scoped_free struct fragment *extents = list_extents(map, tables, &count);
	for (const struct address_range *section = sections->items;
	     section < sections->items + sections->count; section++) {
		if (is_plt(map->object, *section))
			continue;
		// A function that begins inside another divides that one in two.
		uint32_t covered_until = 0;
		size_t i = search_by_address(extents, count, sizeof(*extents), section->start);
		for (; i < count && extents[i].start < section->end; i++) {
			uint32_t start = extents[i].start;
			uint32_t next =
				MIN(i + 1 < count ? extents[i + 1].start : map->high, section->end);
			covered_until = MAX(covered_until, extents[i].end);
			if (next == start)
				continue;
			*array_push(map->fragments, map->fragment_count) = (struct fragment){
				start, covered_until > start ? MIN(covered_until, next) : next,
				DOUBT_NONE
			};
			code_mark(map, start, 1, MARK_ENTERED);
		}
	}
}
