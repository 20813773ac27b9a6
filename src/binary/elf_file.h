/* Opens one ELF file and reads its tables. */
#pragma once

#include <gelf.h>

#include "binary/symbol_table.h"

/* Takes such a descriptor, and opens it to be read if it is a regular file. */
struct error *elf_open(int handle, const char *path, int *ret_fd, Elf **ret);

Elf_Scn *object_section(Elf *elf, const char *name, GElf_Shdr *ret);

/* Calls visit for each string of this kind in the dynamic section, such as DT_NEEDED. */
size_t elf_dynamic_strings(Elf *elf, int64_t tag, void (*visit)(void *argument, const char *text),
			   void *argument);

struct relocation {
	uint64_t address;
	uint32_t type;
	int64_t addend;
	const char *name;	 /* or "" */
	uint64_t symbol_address; /* 0 if another object defines it */
};

/* The dynamic ones, for the caller to free. */
struct relocation *elf_relocations(Elf *elf, size_t *ret_count);

bool objects_share_build(Elf *a, Elf *b);

void elf_add_symbols(Elf *elf, uint32_t type, struct symbol_table *table);
