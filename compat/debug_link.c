/* Finds the debug link by reading a file's section headers, with raw system calls only. */
#include "compat/debug_link.h"

#include <elf.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/shm/raw_syscalls.h"

#define SECTION_NAME ".gnu_debuglink"

static bool read_at(int fd, void *into, size_t size, uint64_t offset)
{
	return syscall(SYS_pread64, fd, into, size, offset) == (long)size;
}

static bool read_section(int fd, const Elf64_Ehdr *file, size_t index, Elf64_Shdr *ret)
{
	return read_at(fd, ret, sizeof(*ret), file->e_shoff + index * sizeof(*ret));
}

void debug_link_read(const char *path, uint64_t inode, struct debug_link *ret)
{
	*ret = (struct debug_link){ 0 };
	scoped_sys_fd int fd = sys_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, 0);
	struct stat info;
	Elf64_Ehdr file;
	Elf64_Shdr names, section;
	if (fd < 0 || sys_stat(fd, "", &info) < 0 || info.st_ino != inode ||
	    !read_at(fd, &file, sizeof(file), 0) ||
	    !read_section(fd, &file, file.e_shstrndx, &names))
		return;
	// The section is added last, so search from the end. It has a name, padding and the
	// checksum.
	for (size_t i = file.e_shnum;
	     i-- > 0 && read_section(fd, &file, i, &section) && !(section.sh_flags & SHF_ALLOC);) {
		char name[sizeof(SECTION_NAME)];
		size_t length = section.sh_size - sizeof(ret->crc);
		if (length >= sizeof(ret->name) ||
		    !read_at(fd, name, sizeof(name), names.sh_offset + section.sh_name) ||
		    memcmp(name, SECTION_NAME, sizeof(name)) != 0)
			continue;
		if (read_at(fd, &ret->crc, sizeof(ret->crc), section.sh_offset + length))
			read_at(fd, ret->name, length, section.sh_offset);
		return;
	}
}
