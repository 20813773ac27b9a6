#include "binary/elf_object.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "binary/debug_info.h"
#include "binary/program_kind.h"

#ifdef __x86_64__
#define HOST_MACHINE EM_X86_64
#else
#define HOST_MACHINE EM_AARCH64
#endif

static void object_destroy(struct elf_object *object)
{
	debug_info_destroy(object->debug_info);
	map_destroy(&object->frame_rules, free);
	if (object->cfi)
		dwarf_cfi_end(object->cfi);

	symbol_table_destroy(&object->symbols);
	debug_files_close(&object->debug_files);
	elf_end(object->elf);
	elf_end(object->raw_elf);
	close_indirect(&object->fd);
	free(object->path);
	free(object);
}

/*
 * Finds the first segment of this `type`. A PT_LOAD segment must also contain `position`, which is
 * an address or, with `by_offset`, an offset in the file.
 */
static bool find_segment(const struct elf_object *object, uint32_t type, uint64_t position,
			 bool by_offset, GElf_Phdr *ret)
{
	for (int i = 0; gelf_getphdr(object->elf, i, ret); i++)
		if (ret->p_type == type &&
		    (type != PT_LOAD ||
		     position - (by_offset ? ret->p_offset : ret->p_vaddr) < ret->p_filesz))
			return true;
	return false;
}

static struct error *object_read(struct elf_object *object, int root_fd)
{
	GElf_Ehdr header;
	GElf_Shdr section;
	if (!gelf_getehdr(object->elf, &header) ||
	    (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return error_new("'%s' is not a linked program or library", object->path);
	if (header.e_machine != HOST_MACHINE || gelf_getclass(object->elf) != ELFCLASS64)
		return error_new("'%s' is not a 64-bit program for this processor", object->path);
	debug_files_find(&object->debug_files, object->elf, object->fd, object->path, root_fd);

	elf_add_symbols(object->elf, SHT_DYNSYM, &object->symbols);
	elf_add_symbols(object->elf, SHT_SYMTAB, &object->symbols);
	elf_add_symbols(object->debug_files.debug_elf, SHT_SYMTAB, &object->symbols);
	symbol_table_sort(&object->symbols);
	object->raw_elf = elf_begin(object->fd, ELF_C_READ, NULL);
	// Without that section, libdw reads the whole file to find the tables by their segment.
	if (elf_find_section(object->elf, ".eh_frame", &section))
		object->cfi = dwarf_getcfi_elf(object->elf);
	else if (find_segment(object, PT_GNU_EH_FRAME, 0, false, &(GElf_Phdr){ 0 }) &&
		 elf_rawfile(object->raw_elf, NULL))
		object->cfi = dwarf_getcfi_elf(object->raw_elf);
	const void *id;
	ssize_t id_size = dwelf_elf_gnu_build_id(object->elf, &id);
	if (id_size > 0)
		memcpy(object->build_id.bytes, id,
		       object->build_id.size =
			       MIN((size_t)id_size, sizeof(object->build_id.bytes)));
	if (elf_has_go(object->elf)) {
		const struct symbol *start = symbol_table_find(&object->symbols, "runtime.text"),
				    *end = symbol_table_find(&object->symbols, "runtime.etext");
		object->go_code = start && end ?
					  (struct address_range){ start->address, end->address } :
					  (struct address_range){ 0, UINT64_MAX };
	}
	return NULL;
}

struct error *objects_add(struct elf_objects *objects, int fd, const char *path, int root_fd,
			  struct elf_object **ret)
{
	struct stat info = { 0 };
	for (size_t i = 0; fd >= 0 && fstat(fd, &info) == 0 && i < objects->count; i++) {
		*ret = objects->items[i];
		if ((*ret)->device == info.st_dev && (*ret)->inode == info.st_ino &&
		    object_is_unchanged(*ret)) {
			close(fd);
			return NULL;
		}
	}
	struct elf_object *object = xcalloc(1, sizeof(*object));
	*object = (struct elf_object){ xstrdup(path),
				       -1,
				       info.st_dev,
				       info.st_ino,
				       .debug_files = DEBUG_FILES_INIT,
				       .size = info.st_size,
				       .modified = info.st_mtim };
	struct error *err = elf_open(fd, path, &object->fd, &object->elf);
	if (!err)
		err = object_read(object, root_fd);
	if (err)
		object_destroy(object);
	else
		*ret = *array_push(objects->items, objects->count) = object;
	return err;
}

bool object_is_unchanged(const struct elf_object *object)
{
	struct stat info;
	return fstat(object->fd, &info) == 0 && (size_t)info.st_size == object->size &&
	       info.st_mtim.tv_sec == object->modified.tv_sec &&
	       info.st_mtim.tv_nsec == object->modified.tv_nsec;
}

struct elf_object *objects_add_vdso(struct elf_objects *objects)
{
	for (size_t i = 0; i < objects->count; i++)
		if (strcmp(objects->items[i]->path, VDSO_PATH) == 0)
			return objects->items[i];
	// The image ends with its section headers, which tells its size.
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	scoped_fd int fd = memfd_create("vdso", MFD_CLOEXEC);
	struct elf_object *object = NULL;
	if (image && fd >= 0 &&
	    !file_write(fd, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize, 0))
		error_destroy(objects_add(objects, take_fd(&fd), VDSO_PATH, -1, &object));
	return object;
}

void objects_keep(struct elf_objects *objects, const struct map *wanted)
{
	size_t kept = 0;
	for (size_t i = 0; i < objects->count; i++) {
		if (map_get(wanted, (uintptr_t)objects->items[i]))
			objects->items[kept++] = objects->items[i];
		else
			object_destroy(objects->items[i]);
	}
	objects->count = kept;
}

void objects_destroy(struct elf_objects *objects)
{
	objects_keep(objects, &(struct map){ 0 });
	free(objects->items);
}

bool object_offset_of(const struct elf_object *object, uint64_t address, uint32_t flags,
		      uint64_t *ret)
{
	GElf_Phdr segment;
	if (!find_segment(object, PT_LOAD, address, false, &segment) ||
	    (segment.p_flags & flags) != flags)
		return false;
	*ret = address - segment.p_vaddr + segment.p_offset;
	return *ret < object->size;
}

bool object_address_of(const struct elf_object *object, uint64_t offset, uint64_t *ret)
{
	GElf_Phdr segment;
	if (!find_segment(object, PT_LOAD, offset, true, &segment))
		return false;
	*ret = offset - segment.p_offset + segment.p_vaddr;
	return true;
}

const uint8_t *object_bytes(const struct elf_object *object, uint64_t address, size_t size)
{
	GElf_Phdr segment;
	size_t file_size;
	const char *file = elf_rawfile(object->raw_elf, &file_size);
	if (!file || !find_segment(object, PT_LOAD, address, false, &segment) ||
	    size > segment.p_filesz - (address - segment.p_vaddr))
		return NULL;
	uint64_t offset = address - segment.p_vaddr + segment.p_offset;
	return offset < file_size && size <= file_size - offset ? (const uint8_t *)file + offset :
								  NULL;
}

bool object_read_code(const struct elf_object *object, uint64_t address, void *into, size_t size)
{
	uint64_t offset;
	return object_offset_of(object, address, PF_X, &offset) &&
	       pread(object->fd, into, size, (off_t)offset) == (ssize_t)size;
}

/*
 * Finds a function's range by the search table in .eh_frame_hdr, in the encoding that every linker
 * writes.
 */
static bool find_unwinding_entry(const struct elf_object *object, uint64_t address,
				 struct address_range *ret)
{
	static const uint8_t usual_encodings[] = { 1, 0x1b, 0x03, 0x3b };
	GElf_Phdr segment;
	const uint8_t *table = find_segment(object, PT_GNU_EH_FRAME, 0, false, &segment) ?
				       object_bytes(object, segment.p_vaddr, segment.p_filesz) :
				       NULL;
	if (!table || segment.p_filesz < 12 ||
	    memcmp(table, usual_encodings, sizeof(usual_encodings)) != 0)
		return false;
	int32_t row[2];
	size_t low = 0;
	for (size_t high = (segment.p_filesz - 12) / sizeof(row); low < high;) {
		size_t middle = low + (high - low) / 2;
		memcpy(row, table + 12 + middle * sizeof(row), sizeof(row));
		if (segment.p_vaddr + row[0] <= address)
			low = middle + 1;
		else
			high = middle;
	}
	memcpy(row, table + 4 + low * sizeof(row), sizeof(row));
	const uint8_t *entry = low ? object_bytes(object, segment.p_vaddr + row[1], 16) : NULL;
	ret->start = segment.p_vaddr + row[0];
	ret->end = ret->start +
		   (entry ? cursor_u32(&(struct cursor){ (const char *)entry + 12,
							 (const char *)entry + 16, false }) :
			    0);
	return entry && address < ret->end;
}

bool object_function_at(const struct elf_object *object, uint64_t address,
			struct address_range *ret)
{
	const struct symbol *symbol = symbol_table_at(&object->symbols, address);
	if (!symbol || !symbol->size)
		return find_unwinding_entry(object, address, ret);
	*ret = (struct address_range){ symbol->address, symbol->address + symbol->size };
	return true;
}
struct debug_info *object_debug_info(struct elf_object *object)
{
	if (!object->debug_info)
		object->debug_info =
			debug_info_create(object_dwarf_file(object), object->debug_files.alt_elf);
	return object->debug_info;
}

bool object_function_entry(struct elf_object *object, uint64_t address, Dwarf_Die *ret)
{
	return debug_info_function_at(object_debug_info(object), address, ret);
}

bool object_is_program(const struct elf_object *object, const char *name)
{
	scoped_free char *path = program_find(name);
	struct stat info;
	return path && stat(path, &info) == 0 && info.st_dev == object->device &&
	       info.st_ino == object->inode;
}
