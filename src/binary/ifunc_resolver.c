#include "binary/ifunc_resolver.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "binary/file_lookup.h"
#include "binary/mapped_files.h"

#ifdef __x86_64__
enum { RELATIVE = R_X86_64_RELATIVE, IRELATIVE = R_X86_64_IRELATIVE };
#else
enum { RELATIVE = R_AARCH64_RELATIVE, IRELATIVE = R_AARCH64_IRELATIVE };
#endif

enum { NOBODY = 65534, CHILD_TIMEOUT_MS = 2000 };

struct query {
	const struct elf_object *object;
	uint64_t resolver;
	struct relocation *relocations;
	size_t count;
};

/* Reads a process's choice from the GOT slot that the object's own calls go through. */
static bool read_from_process(const struct query *query, uint32_t pid, uint64_t *ret)
{
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(pid, &files));
	const struct mapped_file *file = files.items;
	while (file < files.items + files.count && file->inode != query->object->inode)
		file++;
	uint64_t offset;
	if (file == files.items + files.count ||
	    !object_offset_of(query->object, query->resolver, PF_X, &offset))
		return false;
	uint64_t bias = file->start + offset - file->offset - query->resolver;

	scoped_free char *path = xasprintf("/proc/%u/mem", pid);
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	for (const struct relocation *at = query->relocations;
	     at < query->relocations + query->count; at++) {
		if (at->type == IRELATIVE && (uint64_t)at->addend == query->resolver &&
		    pread(fd, ret, sizeof(*ret), (off_t)(bias + at->address)) == sizeof(*ret)) {
			*ret -= bias;
			return true;
		}
	}
	return false;
}

/*
 * Loads a writable and executable copy of the object's segments, and stores their range in
 * `extent`. Returns the load bias. It exits on failure, so only the child may call it.
 */
static uintptr_t load_copy(const struct elf_object *object, struct address_range *extent)
{
	GElf_Ehdr header;
	GElf_Phdr segment;
	*extent = (struct address_range){ UINT64_MAX, 0 };
	for (int i = 0; gelf_getphdr(object->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		extent->start = MIN(extent->start, segment.p_vaddr & -(uint64_t)getpagesize());
		extent->end =
			MAX(extent->end, segment.p_vaddr + MAX(segment.p_memsz, segment.p_filesz));
	}
	bool is_fixed = gelf_getehdr(object->elf, &header) && header.e_type == ET_EXEC;
	char *start = mmap(is_fixed ? (void *)extent->start : NULL, extent->end - extent->start,
			   PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
				   (is_fixed ? MAP_FIXED_NOREPLACE : 0),
			   -1, 0);
	for (int i = 0; start != MAP_FAILED && gelf_getphdr(object->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD &&
		    (segment.p_vaddr + segment.p_filesz < segment.p_vaddr ||
		     pread(object->fd, start + segment.p_vaddr - extent->start, segment.p_filesz,
			   (off_t)segment.p_offset) < 0))
			_exit(EXIT_FAILURE);
	if (start == MAP_FAILED)
		_exit(EXIT_FAILURE);
	return (uintptr_t)start - extent->start;
}

/*
 * Unmaps all shared memory. No seccomp filter could keep the resolver from writing to the control
 * pages and ring buffers that the child has inherited.
 */
static bool unmap_shared(void)
{
	scoped_free char *maps = file_read_system("/proc/self/maps");
	bool is_done = maps;
	for (char *rest = maps, *at; (at = strsep(&rest, "\n")) && *at;) {
		uintptr_t start = strtoull(at, &at, 16), end = strtoull(at + 1, &at, 16);
		if (at[strlen(" rwx")] == 's')
			is_done &= munmap((void *)start, end - start) == 0;
	}
	return is_done;
}

static bool drop_rights(void)
{
	return geteuid() != 0 || (syscall(SYS_setgroups, 0, NULL) == 0 &&
				  syscall(SYS_setresgid, NOBODY, NOBODY, NOBODY) == 0 &&
				  syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY) == 0);
}

static _Noreturn void call_resolver(const struct query *query, int answer_fd)
{
	if (!unmap_shared() || !drop_rights())
		_exit(EXIT_FAILURE);
	struct address_range extent;
	uintptr_t bias = load_copy(query->object, &extent);
	for (const struct relocation *at = query->relocations;
	     at < query->relocations + query->count; at++) {
		uintptr_t value = at->type == RELATIVE ? bias :
				  at->symbol_address   ? bias + at->symbol_address :
				  *at->name	       ? (uintptr_t)dlsym(RTLD_DEFAULT, at->name) :
							 0;
		if (value && at->address >= extent.start &&
		    at->address <= extent.end - sizeof(value))
			memcpy((void *)(bias + at->address), &(uintptr_t){ value + at->addend },
			       sizeof(value));
	}
	uint64_t capabilities = getauxval(AT_HWCAP);
	if (dup2(answer_fd, 0) < 0 || close_range(1, ~0U, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) < 0)
		_exit(EXIT_FAILURE);
	uint64_t chosen = ((uint64_t(*)(uint64_t))(bias + query->resolver))(capabilities)-bias;
	syscall(SYS_write, 0, &chosen, sizeof(chosen));
	for (;;)
		syscall(SYS_exit, 0);
}

static bool run_in_child(const struct query *query, uint64_t *ret)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;
	pid_t pid = fork();
	if (pid == 0)
		call_resolver(query, ends[1]);
	close(ends[1]);
	bool answered = pid > 0 &&
			poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, CHILD_TIMEOUT_MS) == 1 &&
			read(ends[0], ret, sizeof(*ret)) == sizeof(*ret);
	close(ends[0]);
	if (pid > 0 && kill(pid, SIGKILL) == 0)
		waitpid(pid, NULL, 0);
	return answered;
}

/*
 * Returns whether the resolver would choose correctly in a child of weft. glibc's resolvers read
 * what its start-up code found out about the CPU, in a form that only the same build of glibc
 * knows.
 */
static bool can_run_in_child(struct elf_objects *objects, const struct query *query)
{
	const struct elf_object *object = query->object;
	bool is_glibc = false;
	for (size_t i = 0; i < query->count; i++)
		is_glibc |= strcmp(query->relocations[i].name, "_rtld_global_ro") == 0;
	if (!is_glibc)
		return elf_dynamic_strings(object->elf, DT_NEEDED, NULL, NULL) ||
		       !symbol_table_find(&object->symbols, "__libc_start_main");
	struct elf_object *ours = NULL;
	error_destroy(object_locate(objects, basename(object->path),
				    (struct lookup_context){ .pid = getpid() }, &ours));
	return ours && elf_same_build_id(ours->elf, object->elf);
}

const char *ifunc_resolve(struct elf_objects *objects, const struct elf_object *object,
			  uint64_t resolver, uint32_t pid, uint64_t *ret)
{
	struct query query = { .object = object, .resolver = resolver };
	scoped_free struct relocation *relocations = elf_relocations(object->elf, &query.count);
	query.relocations = relocations;
	if (!(pid && read_from_process(&query, pid, ret)) &&
	    !(can_run_in_child(objects, &query) && run_in_child(&query, ret)))
		return "its implementation is chosen at run time, and weft cannot tell which; use "
		       "-p, or name the implementation";
	if (!object_offset_of(object, *ret, PF_X, &(uint64_t){ 0 }))
		return "its implementation is chosen at run time from outside the file, such as "
		       "from the vDSO";
	// The answer comes from untrusted code, and a probe in the middle of an instruction would
	// harm every process that runs the file.
	struct address_range function;
	return object_function_at(object, *ret, &function) && function.start == *ret ?
		       NULL :
		       "the address that is chosen for it at run time is not known to be a "
		       "function";
}
