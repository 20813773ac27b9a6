/*
 * Finds the very file behind a region, which is one executable mapping of a process. A file that
 * has since been changed or replaced is never taken for it. A path that a user reported is opened
 * with only that user's rights.
 */
#pragma once

#include "symbolize/address_spaces.h"

/*
 * Opens and reads the region's file, and sets the region's `object` and `bias` if that succeeds.
 * `pid` is the region's process in the recorder's PID namespace, or 0 if it is not known.
 */
void region_open(struct region *region, struct address_spaces *spaces, uint32_t pid);

/*
 * Takes a descriptor for the region's file without reading it, which is far cheaper. region_open()
 * can then read the file even after it has been deleted or replaced, or its container has ended.
 */
void region_hold(struct region *region, struct address_spaces *spaces, uint32_t pid);

/* Makes the next held_files_sweep() keep `file`, which may be NULL. */
void held_file_keep(struct held_file *file);
/* Closes each held file for which held_file_keep() has not been called since the last sweep. */
void held_files_sweep(struct string_map *files);
void held_files_destroy(struct string_map *files);
