/* Opens a file's DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/prototype.h"

struct debug_info;

struct debug_info *debug_info_create(Elf *elf, Elf *alt_elf);
void debug_info_destroy(struct debug_info *info);

Dwarf *debug_info_dwarf(const struct debug_info *info);
const struct c_types *debug_info_types(const struct debug_info *info);

bool debug_info_unit_at(const struct debug_info *info, uint64_t address, Dwarf_Die *ret);
bool debug_info_function_at(struct debug_info *info, uint64_t address, Dwarf_Die *ret);

Dwarf_Die debug_info_origin(Dwarf_Die *entry);
