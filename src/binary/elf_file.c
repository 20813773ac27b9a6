#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>

#include "base/file.h"

struct error *elf_open(int handle, const char *path, int *ret_fd, Elf **ret)
{
	scoped_fd int owned = handle;
	if (owned < 0)
		return error_os(errno, "cannot open '%s'", path);
	scoped_fd int fd = file_reopen(owned);
	if (fd < 0 && errno == EINVAL)
		return error_new("'%s' is not a program or a library", path);
	// file_reopen() needs /proc, which may not be mounted.
	if (fd < 0 && errno == ENOENT)
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return error_os(errno, "cannot open '%s'", path);

	// Read the file and do not map it, since its owner could truncate it and cause a SIGBUS.
	elf_version(EV_CURRENT);
	*ret = elf_begin(fd, ELF_C_READ, NULL);
	if (!*ret || elf_kind(*ret) != ELF_K_ELF) {
		elf_end(take_ptr(ret));
		return error_new("'%s' is not a program or a library: it is no ELF file", path);
	}
	*ret_fd = take_fd(&fd);
	return NULL;
}

Elf_Scn *elf_find_section(Elf *elf, const char *name, GElf_Shdr *ret)
{
	size_t names;
	for (Elf_Scn *section = NULL;
	     elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));) {
		const char *section_name =
			gelf_getshdr(section, ret) ? elf_strptr(elf, names, ret->sh_name) : NULL;
		if (section_name && strcmp(section_name, name) == 0)
			return section;
	}
	return NULL;
}

/*
 * Advances `*section`, which starts as NULL, to the next section of this `type`, and returns its
 * data.
 */
static Elf_Data *next_data(Elf *elf, uint32_t type, Elf_Scn **section, GElf_Shdr *header)
{
	while ((*section = elf_nextscn(elf, *section))) {
		Elf_Data *data = gelf_getshdr(*section, header) && header->sh_type == type ?
					 elf_getdata(*section, NULL) :
					 NULL;
		if (data)
			return data;
	}
	return NULL;
}

size_t elf_dynamic_strings(Elf *elf, int64_t tag, void (*visit)(void *argument, const char *text),
			   void *argument)
{
	GElf_Shdr header;
	Elf_Data *data = next_data(elf, SHT_DYNAMIC, &(Elf_Scn *){ NULL }, &header);
	size_t count = 0;
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
		const char *text = entry.d_tag == tag ?
					   elf_strptr(elf, header.sh_link, entry.d_un.d_val) :
					   NULL;
		count += text != NULL;
		if (text && visit)
			visit(argument, text);
	}
	return count;
}

bool elf_same_build_id(Elf *a, Elf *b)
{
	const void *x, *y;
	ssize_t size = dwelf_elf_gnu_build_id(a, &x);
	return size > 0 && dwelf_elf_gnu_build_id(b, &y) == size && memcmp(x, y, size) == 0;
}

static const char *version_name(Elf *elf, unsigned index)
{
	GElf_Shdr header;
	Elf_Data *data = next_data(elf, SHT_GNU_verdef, &(Elf_Scn *){ NULL }, &header);
	GElf_Verdef definition;
	GElf_Verdaux name;
	for (uint32_t at = 0;
	     data && index > 1 && at < INT32_MAX && gelf_getverdef(data, (int)at, &definition);
	     at += definition.vd_next) {
		if (definition.vd_ndx == index &&
		    gelf_getverdaux(data, (int)(at + definition.vd_aux), &name))
			return elf_strptr(elf, header.sh_link, name.vda_name);
		if (!definition.vd_next || definition.vd_next > INT32_MAX)
			break;
	}
	return NULL;
}

void elf_add_symbols(Elf *elf, uint32_t type, struct symbol_table *table)
{
	GElf_Shdr header, unused;
	Elf_Data *data = elf ? next_data(elf, type, &(Elf_Scn *){ NULL }, &header) : NULL;
	Elf_Data *versions = data && type == SHT_DYNSYM ?
				     next_data(elf, SHT_GNU_versym, &(Elf_Scn *){ NULL }, &unused) :
				     NULL;
	GElf_Sym entry;
	for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
		int kind = GELF_ST_TYPE(entry.st_info);
		const char *name = elf_strptr(elf, header.sh_link, entry.st_name);
		// Skip NAME@VERSION: the dynamic table has those symbols too, with more detail.
		if (!name || !*name || strchr(name, '@') || entry.st_shndx == SHN_UNDEF ||
		    !entry.st_value ||
		    (kind != STT_FUNC && kind != STT_GNU_IFUNC && kind != STT_OBJECT))
			continue;
		GElf_Versym version = 0;
		if (versions)
			gelf_getversym(versions, i, &version);
		*array_push(table->items, table->count) = (struct symbol){
			name,
			version_name(elf, version & INT16_MAX),
			entry.st_value,
			entry.st_size,
			kind == STT_FUNC   ? SYMBOL_FUNCTION :
			kind == STT_OBJECT ? SYMBOL_DATA :
					     SYMBOL_IFUNC,
			GELF_ST_BIND(entry.st_info) != STB_LOCAL,
			version > INT16_MAX,
		};
	}
}

struct relocation *elf_relocations(Elf *elf, size_t *ret_count)
{
	struct relocation *relocations = NULL;
	*ret_count = 0;
	GElf_Shdr header, names = { 0 };
	Elf_Data *symbols = next_data(elf, SHT_DYNSYM, &(Elf_Scn *){ NULL }, &names), *data;
	for (Elf_Scn *section = NULL; (data = next_data(elf, SHT_RELA, &section, &header));) {
		GElf_Rela entry;
		for (int i = 0; header.sh_flags & SHF_ALLOC && gelf_getrela(data, i, &entry); i++) {
			GElf_Sym symbol = { 0 };
			const char *name = symbols && gelf_getsym(symbols,
								  (int)GELF_R_SYM(entry.r_info),
								  &symbol) ?
						   elf_strptr(elf, names.sh_link, symbol.st_name) :
						   NULL;
			*array_push(relocations, *ret_count) =
				(struct relocation){ entry.r_offset, GELF_R_TYPE(entry.r_info),
						     entry.r_addend, name ? name : "",
						     symbol.st_shndx ? symbol.st_value : 0 };
		}
	}
	return relocations;
}
