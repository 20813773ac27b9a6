/*
 * Opens a single ELF file with libelf, and reads its sections and tables. The file may be hostile.
 * Strings that these functions return or store belong to the Elf handle.
 */
#pragma once

#include <gelf.h>

#include "binary/symbol_table.h"

/*
 * Opens for reading the ELF file that `handle` refers to, if it is a regular file. `handle` may be
 * an O_PATH descriptor, and is always closed; if it is -1, the error reports errno. `path` names
 * the file in errors. The caller closes `*ret_fd` and calls elf_end() on `*ret`.
 */
struct error *elf_open(int handle, const char *path, int *ret_fd, Elf **ret);

/* Returns the section called `name` and stores its header in `ret`, or returns NULL. */
Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *ret);

/*
 * Calls `visit`, unless it is NULL, with the string of each entry in the dynamic section that has
 * this `tag`, such as DT_NEEDED. Returns the number of such entries.
 */
size_t elf_dynamic_strings(Elf *elf, int64_t tag, void (*visit)(void *argument, const char *text),
			   void *argument);

/* A dynamic relocation: a word at `address` that the dynamic linker fills in. */
struct relocation {
	uint64_t address;
	uint32_t type;
	int64_t addend;
	const char *name;	 /* the symbol that the relocation refers to, or "" */
	uint64_t symbol_address; /* the symbol's address, or 0 if another file defines it */
};

/* Returns an array of the file's dynamic relocations, which the caller frees. */
struct relocation *elf_relocations(Elf *elf, size_t *ret_count);

/* Returns whether both files have a build ID, and the two are equal. */
bool elf_same_build_id(Elf *a, Elf *b);

/*
 * Appends to `table`, unsorted, the functions and variables that are defined in the file's symbol
 * table of this `type`: SHT_SYMTAB or SHT_DYNSYM. `elf` may be NULL.
 */
void elf_add_symbols(Elf *elf, uint32_t type, struct symbol_table *table);
