/*
 * Opens a file's DWARF, and finds compilation units and functions by address. In these modules an
 * "entry" is a debugging information entry (DIE). Addresses are those that the file was linked for.
 */
#pragma once

#include <elfutils/libdw.h>

#include "binary/prototype.h"

struct debug_info;

/*
 * Opens the DWARF in `elf`. `alt_elf` is NULL, or the file to which dwz has moved the DWARF that
 * `elf` shares with other programs. Both must outlive the result. This never fails: if there is no
 * usable DWARF, every look-up finds nothing.
 */
struct debug_info *debug_info_create(Elf *elf, Elf *alt_elf);

/* Frees `info`, which may be NULL. */
void debug_info_destroy(struct debug_info *info);

/* Returns libdw's handle for the DWARF, or NULL if the file has none that can be used. */
Dwarf *debug_info_dwarf(const struct debug_info *info);

/* Returns the operations with which fetch expressions inspect the file's types. */
const struct c_types *debug_info_types(const struct debug_info *info);

/* Finds the compilation unit whose code includes `address`. Returns false if there is none. */
bool debug_info_unit_at(const struct debug_info *info, uint64_t address, Dwarf_Die *ret);

/*
 * Finds the entry of the function that begins exactly at `address`, or that has a separate part,
 * such as its cold code, which begins there. Returns false if there is none.
 */
bool debug_info_function_at(struct debug_info *info, uint64_t address, Dwarf_Die *ret);

/*
 * For the entry of an inlined copy or a clone of a function, or of one of its parameters, returns
 * the abstract entry that describes the original in the source. Any other entry is returned
 * unchanged.
 */
Dwarf_Die debug_info_origin(Dwarf_Die *entry);
