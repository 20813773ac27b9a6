/* Debug sections that are compressed with zstd, which elfutils before 0.189 cannot read. */
#pragma once

#include <libelf.h>

#include "base/strings.h"

/*
 * Expands such sections in memory, so that libdw finds them as if they had never been compressed.
 * `buffers` gets their contents, and must outlive every use of them. A section stays as it is if
 * it is damaged, or if the system has no libzstd.
 */
void zstd_sections_expand(Elf *elf, struct strings *buffers);
