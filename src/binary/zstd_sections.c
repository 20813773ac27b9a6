#include "binary/zstd_sections.h"

#include <dlfcn.h>
#include <gelf.h>
#include <stdlib.h>

#include "base/memory.h"

/* This is ELFCOMPRESS_ZSTD, which older versions of <elf.h> lack. */
enum { COMPRESSED_WITH_ZSTD = 2 };
/*
 * Debug information never compresses this well, so a file that claims more only wants weft's
 * memory.
 */
enum { RATIO_MAX = 1024 };

typedef size_t decompressor(void *into, size_t room, const void *from, size_t size);

/* The library is loaded only when it is needed, so that weft does not depend on it. */
static decompressor *find_decompressor(void)
{
	void *library = dlopen("libzstd.so.1", RTLD_NOW | RTLD_LOCAL);
	return library ? (decompressor *)dlsym(library, "ZSTD_decompress") : NULL;
}

static void expand(Elf *elf, Elf_Scn *section, struct strings *buffers)
{
	GElf_Shdr header;
	GElf_Chdr compression;
	if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_COMPRESSED) ||
	    !gelf_getchdr(section, &compression) || compression.ch_type != COMPRESSED_WITH_ZSTD ||
	    elf_compress(section, 0, 0) >= 0)
		return;
	Elf_Data *data = elf_getdata(section, NULL);
	size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), size = compression.ch_size;
	decompressor *decompress = find_decompressor();
	if (!decompress || !data || data->d_size < skipped || size / RATIO_MAX > data->d_size)
		return;
	scoped_free char *plain = malloc(size + 1);
	if (!plain ||
	    decompress(plain, size, (char *)data->d_buf + skipped, data->d_size - skipped) != size)
		return;
	header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
	header.sh_size = size;
	if (!gelf_update_shdr(section, &header))
		return;
	data->d_buf = *array_push(buffers->items, buffers->count) = take_ptr(&plain);
	data->d_size = size;
	data->d_type = ELF_T_BYTE;
}

void zstd_sections_expand(Elf *elf, struct strings *buffers)
{
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
		expand(elf, section, buffers);
}
