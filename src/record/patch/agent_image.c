#include "record/patch/agent_image.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/file.h"
#include "binary/elf_object.h"
#include "target/preload_env.h"

/* The first IDENTITY_SIZE bytes have the agent's headers and its build ID. */
enum { PAGE = 4096, IDENTITY_SIZE = 1024, IMAGE_SIZE_MAX = 16 << 20 };

static bool copy_segments(struct agent_image *image, const struct elf_object *object)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(object->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		const uint8_t *bytes = object_bytes(object, segment.p_vaddr, segment.p_filesz);
		if (!bytes || segment.p_vaddr < image->size ||
		    segment.p_vaddr + segment.p_memsz > IMAGE_SIZE_MAX)
			return false;
		size_t gap = segment.p_vaddr - image->bytes.length;
		memset(text_reserve(&image->bytes, gap), 0, gap);
		image->bytes.length += gap;
		text_add(&image->bytes, bytes, segment.p_filesz);
		image->size = segment.p_vaddr + segment.p_memsz;
		if (segment.p_flags & PF_W && !image->writable_at)
			image->writable_at = segment.p_vaddr / PAGE * PAGE;
	}
	return image->writable_at >= PAGE;
}

struct error *agent_image_read(struct agent_image *ret)
{
	*ret = (struct agent_image){ 0 };
	scoped_free char *path = NULL;
	scoped(objects_destroy) struct elf_objects objects = { 0 };
	struct elf_object *object;
	struct error *err = preload_find_agent(&path);
	if (err || (err = objects_add(&objects, open(path, O_PATH | O_CLOEXEC), path, -1, &object)))
		return err;
	GElf_Ehdr header;
	bool is_sound = gelf_getehdr(object->elf, &header) && copy_segments(ret, object);
	ret->entry = is_sound ? header.e_entry : 0;
	ret->relocations = elf_relocations(object->elf, &ret->relocation_count);
	for (size_t i = 0; i < ret->relocation_count; i++)
		is_sound &= ret->relocations[i].address + sizeof(uint64_t) <= ret->bytes.length;
	return is_sound ? NULL : error_new("'%s' is damaged; install weft again", path);
}

void agent_image_destroy(struct agent_image *image)
{
	text_destroy(&image->bytes);
	free(image->relocations);
}

uint64_t agent_image_find(const struct agent_image *image, pid_t tid)
{
	scoped_free char *maps = file_read_system("/proc/%d/maps", tid);
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		char *at;
		uint64_t start = strtoull(line, &at, 16);
		uint64_t end = *at ? strtoull(at + 1, &at, 16) : 0;
		bool is_copy = end - start == image->writable_at &&
			       text_has_prefix(at, " r-xp 00000000 00:00 0 ");
		bool is_preloaded = strstr(at, "p 00000000 ") && strstr(at, "/" AGENT_LIBRARY);
		char identity[IDENTITY_SIZE];
		if ((is_copy || is_preloaded) &&
		    process_vm_readv(tid, &(struct iovec){ identity, sizeof(identity) }, 1,
				     &(struct iovec){ (void *)(uintptr_t)start, sizeof(identity) },
				     1, 0) == sizeof(identity) &&
		    memcmp(identity, image->bytes.data, sizeof(identity)) == 0)
			return start;
	}
	return 0;
}

struct error *borrowed_map(struct borrowed_thread *thread, size_t size, int protection,
			   uint64_t *ret)
{
	int64_t result = borrowed_syscall(thread, SYS_mmap,
					  (uint64_t[6]){ 0, size, protection,
							 MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX });
	*ret = result;
	return result < 0 ? error_os((int)-result, "cannot map memory in it") : NULL;
}

struct error *agent_image_load(const struct agent_image *image, struct borrowed_thread *thread,
			       uint64_t *ret)
{
	// All begins as executable, since a policy such as PR_SET_MDWE lets nothing become so. The
	// page in front keeps the mapping from merging with another, so that it can be found again.
	struct error *err = borrowed_map(thread, PAGE + image->size, PROT_READ | PROT_EXEC, ret);
	if (err)
		return err;
	uint64_t base = *ret += PAGE;
	int64_t result = borrowed_syscall(thread, SYS_mprotect,
					  (uint64_t[6]){ base - PAGE, PAGE, PROT_NONE });
	if (!result)
		result = borrowed_syscall(thread, SYS_mprotect,
					  (uint64_t[6]){ base + image->writable_at,
							 image->size - image->writable_at,
							 PROT_READ | PROT_WRITE });
	if (result)
		return error_os((int)-result, "cannot map memory in it");

	scoped_free char *copy =
		memcpy(xcalloc(image->bytes.length, 1), image->bytes.data, image->bytes.length);
	// The only other relocations are for weak imports, which stay 0.
	for (const struct relocation *at = image->relocations;
	     at < image->relocations + image->relocation_count; at++)
		if (at->type == R_X86_64_RELATIVE)
			memcpy(copy + at->address, &(uint64_t){ base + at->addend },
			       sizeof(uint64_t));
	// The first page comes last, so that nobody finds an agent that is not whole.
	if (!process_poke(thread->process, base + PAGE, copy + PAGE, image->bytes.length - PAGE) ||
	    !process_poke(thread->process, base, copy, PAGE))
		return error_os(errno, "cannot write to its memory");
	return NULL;
}
