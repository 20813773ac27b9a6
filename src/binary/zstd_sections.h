/*
 * Decompresses debug sections that are compressed with zstd, which elfutils before 0.189 cannot
 * read.
 */
#pragma once

#include <libelf.h>

#include "base/strings.h"

/*
 * Decompresses the zstd sections of `elf` in memory, so that libdw finds them as if they had never
 * been compressed. `elf` may be NULL. The decompressed contents are added to `buffers`, which must
 * outlive every use of the sections. A section stays compressed if it is damaged, or if the system
 * has no libzstd.
 */
void zstd_sections_expand(Elf *elf, struct strings *buffers);
