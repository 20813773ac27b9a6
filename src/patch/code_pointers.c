#include "patch/code_pointers.h"

#include <stdlib.h>

#include "base/memory.h"

struct pointer_search {
	struct code_map *map;
	uint32_t *targets;
	size_t count;
	struct map by_place; /* the pointers that are where a struct rseq_cs has its two */
};

static uint64_t word_at(const struct elf_object *object, uint64_t address)
{
	uint64_t word = 0;
	const uint8_t *bytes = object_bytes(object, address, sizeof(word));
	if (bytes)
		memcpy(&word, bytes, sizeof(word));
	return word;
}

static void add_pointer(struct pointer_search *search, uint64_t place, uint64_t target)
{
	if (!(code_marks(search->map, target) & MARK_START))
		return;
	code_mark(search->map, target, 1, MARK_ENTERED);
	*array_push(search->targets, search->count) = target;
	if (place % 16 == 8)
		map_put(&search->by_place, place, (void *)(uintptr_t)target);
}

/*
 * The kernel restarts a sequence only if the thread is between two addresses. Their descriptor is
 * aligned to 32 bytes, and has a version of 0, flags, the start, the length and the abort handler.
 */
static void pin_restartable_sequences(const struct pointer_search *search)
{
	enum { LENGTH_MAX = 4096 };
	const struct elf_object *object = search->map->object;
	for (size_t i = 0; i < search->by_place.capacity; i++) {
		const struct map_entry *start = &search->by_place.entries[i];
		if (!start->value || start->key % 32 != 8 ||
		    !map_get(&search->by_place, start->key + 16) ||
		    (uint32_t)word_at(object, start->key - 8))
			continue;
		// The instruction that arms the sequence must stay directly before it.
		uint64_t length = word_at(object, start->key + 8);
		if (length && length < LENGTH_MAX)
			code_mark(search->map, (uintptr_t)start->value - 1, length + 1,
				  MARK_PINNED);
	}
}

static void search_section(struct pointer_search *search, const GElf_Shdr *header)
{
	const uint8_t *bytes = object_bytes(search->map->object, header->sh_addr, header->sh_size);
	for (uint64_t at = -header->sh_addr % 8; bytes && at + 8 <= header->sh_size; at += 8) {
		uint64_t word;
		memcpy(&word, bytes + at, sizeof(word));
		add_pointer(search, header->sh_addr + at, word);
	}
}

uint32_t *code_map_mark_pointers(struct code_map *map, size_t *ret_count)
{
	Elf *elf = map->object->elf;
	struct pointer_search search = { .map = map };
	size_t count;
	scoped_free struct relocation *relocations = elf_relocations(elf, &count);
	for (const struct relocation *at = relocations; at < relocations + count; at++)
		add_pointer(&search, at->address, at->symbol_address + at->addend);

	// A position-independent file has addresses only where it can relocate them. Packed
	// relocations leave theirs in the data.
	GElf_Ehdr file;
	uint64_t needed = SHF_ALLOC |
			  (gelf_getehdr(elf, &file) && file.e_type == ET_DYN ? SHF_WRITE : 0);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
		    (header.sh_flags & needed) == needed)
			search_section(&search, &header);

	pin_restartable_sequences(&search);
	map_destroy(&search.by_place, NULL);
	if (search.count)
		qsort(search.targets, search.count, sizeof(*search.targets), compare_by_address);
	*ret_count = search.count;
	return search.targets;
}
