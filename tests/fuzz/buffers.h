/*
 * Helpers for the fuzz targets that read a recorder's files. Those files are mostly zeros, so each
 * part of the input is a patch: a byte that says which file, a 32-bit offset, and the bytes to put
 * there.
 */
#pragma once

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "binary/elf_object.h"
#include "fuzz.h"
#include "record/common/recovery_manifest.h"

/* The numbers of the files in a patch. A buffer has the number of its enum buffer_mode. */
enum { FILE_MANIFEST = BUFFER_MODES, FILE_STREAM };

/*
 * Finds the next patch of `file`, truncated to fit its `size`. Returns false if there are no more.
 */
static inline bool next_patch(struct cursor *input, int file, size_t size, size_t *ret_offset,
			      struct cursor *ret)
{
	while (cursor_left(input)) {
		*ret = fuzz_part(input);
		const char *which = cursor_take(ret, 1);
		*ret_offset = cursor_u32(ret);
		if (ret->failed || *which != file || *ret_offset >= size)
			continue;
		ret->end = ret->at + MIN(cursor_left(ret), size - *ret_offset);
		return true;
	}
	return false;
}

static inline void patch_memory(struct cursor input, int file, void *memory, size_t size)
{
	struct cursor patch;
	for (size_t offset; next_patch(&input, file, size, &offset, &patch);)
		memcpy((char *)memory + offset, patch.at, cursor_left(&patch));
}

/*
 * Makes the empty file `fd` a patched buffer. Returns false if the geometry is not valid, or too
 * large to be quick.
 */
static inline bool fill_buffer(struct cursor input, const struct buffer_geometry *geometry,
			       enum buffer_mode mode, int fd)
{
	struct buffer buffer;
	if (!buffer_measure(&buffer, geometry, mode) || buffer.size > 32 * MIB)
		return false;
	require(ftruncate(fd, (off_t)buffer.size) == 0 && buffer_map(&buffer, fd) == 0);
	patch_memory(input, mode, buffer.header, buffer.size);

	// The recorder would wait for these writers, and ask whether they live.
	buffer.header->busy = 0;
	for (uint32_t i = 0; i < buffer.ring_count; i++)
		buffer.header->rings[i].owner = 0;
	// The recorder would open these paths. The vDSO is code to unwind that is in no file.
	struct mapping_entry *mappings = (struct mapping_entry *)buffer.logs[LOG_MAPPINGS];
	struct cursor patch;
	for (size_t offset; mappings && next_patch(&input, mode, buffer.size, &offset, &patch);) {
		size_t start = (char *)mappings - (char *)buffer.header;
		for (size_t i = (MAX(offset, start) - start) / sizeof(*mappings);
		     i < LOG_LENGTH && start + i * sizeof(*mappings) < offset + cursor_left(&patch);
		     i++)
			memcpy(mappings[i].path, VDSO_PATH, sizeof(VDSO_PATH));
	}
	munmap(buffer.header, buffer.size);
	return true;
}
