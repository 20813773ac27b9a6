/* Finds the very file that a region was mapped from, or none. */
#pragma once

#include "symbolize/address_spaces.h"

/* Opens and reads the region's file. pid is our id for its process, or 0. */
void region_open(struct region *region, struct address_spaces *spaces, uint32_t pid);

/*
 * Only takes a descriptor for the file, which is far cheaper. region_open() can then read it even
 * after it has been deleted or replaced, or its container has ended.
 */
void region_hold(struct region *region, struct address_spaces *spaces, uint32_t pid);

/* Has the next sweep keep a held file, which may be NULL. */
void held_file_keep(struct held_file *file);
void held_files_sweep(struct string_map *files);
void held_files_destroy(struct string_map *files);
