#include "binary/program_kind.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/memory.h"
#include "binary/elf_file.h"

char *elf_interpreter(Elf *elf)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		const Elf_Data *data = segment.p_type == PT_INTERP && segment.p_filesz < PATH_MAX ?
					       elf_getdata_rawchunk(elf, (int64_t)segment.p_offset,
								    segment.p_filesz, ELF_T_BYTE) :
					       NULL;
		if (data && data->d_buf)
			return xstrndup(data->d_buf, data->d_size);
	}
	return NULL;
}

static bool is_marked_as_program(Elf *elf)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_find_section(elf, ".dynamic", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Dyn entry;
	for (int i = 0; data && gelf_getdyn(data, i, &entry); i++)
		if (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE)
			return true;
	return false;
}

bool elf_is_static_program(Elf *elf)
{
	GElf_Ehdr header;
	scoped_free char *interpreter = elf_interpreter(elf);
	return !interpreter && gelf_getehdr(elf, &header) &&
	       (header.e_type == ET_EXEC || is_marked_as_program(elf));
}

bool file_raises_privileges(int fd)
{
	struct stat info;
	return (fstat(fd, &info) == 0 &&
		(info.st_mode & S_ISUID || (info.st_mode & S_ISGID && info.st_mode & S_IXGRP))) ||
	       fgetxattr(fd, "security.capability", NULL, 0) > 0;
}

bool elf_has_go(Elf *elf)
{
	GElf_Shdr section;
	return elf_find_section(elf, ".go.buildinfo", &section) ||
	       elf_find_section(elf, ".note.go.buildid", &section);
}
