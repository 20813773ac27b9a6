#include "runtime/libweft/vdso.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/shm/raw_syscalls.h"

#ifdef __x86_64__
#define CLOCK_SYMBOL "__vdso_clock_gettime"
#else
#define CLOCK_SYMBOL "__kernel_clock_gettime"
#endif

static int clock_by_system_call(clockid_t clock, struct timespec *time)
{
	int saved = errno;
	*time = (struct timespec){ 0 };
	long result = syscall(SYS_clock_gettime, clock, time);
	errno = saved;
	return (int)result;
}

clock_function *vdso_find_clock(void)
{
	// The kernel maps the whole file, section headers included, and links it at address 0.
	const char *image = (const char *)getauxval(AT_SYSINFO_EHDR);
	if (!image)
		return clock_by_system_call;
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
	const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
	for (unsigned i = 0; i < header->e_shnum; i++) {
		if (sections[i].sh_type != SHT_DYNSYM)
			continue;
		const Elf64_Sym *symbols = (const Elf64_Sym *)(image + sections[i].sh_offset);
		const char *names = image + sections[sections[i].sh_link].sh_offset;
		size_t bias = sections[i].sh_addr - sections[i].sh_offset;
		for (size_t j = 0; j < sections[i].sh_size / sizeof(*symbols); j++)
			if (symbols[j].st_shndx != SHN_UNDEF &&
			    strcmp(names + symbols[j].st_name, CLOCK_SYMBOL) == 0)
				return (clock_function *)(image + symbols[j].st_value - bias);
	}
	return clock_by_system_call;
}
