#include "binary/elf_object.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/file.h"
#include "base/memory.h"
#include "binary/dwarf_functions.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

#ifdef __x86_64__
#define OWN_MACHINE EM_X86_64
#else
#define OWN_MACHINE EM_AARCH64
#endif

struct error *elf_open(int handle, const char *path, int *ret_fd, Elf **ret)
{
	scoped_fd int owned = handle;
	if (owned < 0)
		return error_os(errno, "cannot open '%s'", path);
	scoped_fd int fd = file_reopen(owned);
	if (fd < 0 && errno == EINVAL)
		return error_new("'%s' is not a program or a library", path);
	// There may be no /proc.
	if (fd < 0 && errno == ENOENT)
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return error_os(errno, "cannot open '%s'", path);

	// Read, not mapped, since whoever owns it could truncate it.
	elf_version(EV_CURRENT);
	*ret = elf_begin(fd, ELF_C_READ, NULL);
	if (!*ret || elf_kind(*ret) != ELF_K_ELF) {
		elf_end(take_ptr(ret));
		return error_new("'%s' is not a program or a library: it is no ELF file", path);
	}
	*ret_fd = take_fd(&fd);
	return NULL;
}

Elf_Scn *object_section(Elf *elf, const char *name, GElf_Shdr *ret)
{
	size_t names;
	for (Elf_Scn *section = NULL;
	     elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section));) {
		const char *own =
			gelf_getshdr(section, ret) ? elf_strptr(elf, names, ret->sh_name) : NULL;
		if (own && strcmp(own, name) == 0)
			return section;
	}
	return NULL;
}

/* The data of the next section of a type. Start with section NULL. */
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

bool objects_share_build(Elf *a, Elf *b)
{
	const void *x, *y;
	ssize_t size = dwelf_elf_gnu_build_id(a, &x);
	return size > 0 && dwelf_elf_gnu_build_id(b, &y) == size && memcmp(x, y, size) == 0;
}

/* Anyone can copy a build ID, and symbols say where a probe may go. */
static bool may_describe(const struct object *object, int fd)
{
	struct stat own, other;
	return fstat(object->fd, &own) == 0 && fstat(fd, &other) == 0 &&
	       (other.st_uid == own.st_uid || other.st_uid == 0 || geteuid() != 0);
}

/* By its build ID if it has one, and otherwise by the checksum in its link. */
static bool try_debug_file(struct object *object, int root_fd, const char *path, GElf_Word checksum)
{
	scoped_fd int fd = -1;
	Elf *elf = NULL;
	error_destroy(elf_open(open_in_root(root_fd, path), path, &fd, &elf));
	size_t size = 0;
	const char *bytes = elf && dwelf_elf_gnu_build_id(object->elf, &(const void *){ 0 }) <= 0 ?
				    elf_rawfile(elf, &size) :
				    NULL;
	if (!elf || !may_describe(object, fd) ||
	    !(bytes ? crc32_z(0, (const void *)bytes, size) == checksum :
		      objects_share_build(object->elf, elf))) {
		elf_end(elf);
		return false;
	}
	object->debug_fd = take_fd(&fd);
	object->debug_elf = elf;
	return true;
}

static char *path_by_build_id(const unsigned char *id, size_t size)
{
	struct text path = { 0 };
	text_puts(&path, DEBUG_DIRECTORY "/.build-id/");
	for (size_t i = 0; i < size; i++)
		text_printf(&path, i ? "%02x" : "%02x/", id[i]);
	text_puts(&path, ".debug");
	return text_take(&path);
}

static bool try_shared_part(struct object *object, int root_fd, const char *path, struct cursor id)
{
	scoped_fd int fd = -1;
	Elf *elf = NULL;
	error_destroy(elf_open(open_in_root(root_fd, path), path, &fd, &elf));
	const void *own;
	if (!elf || !may_describe(object, fd) ||
	    dwelf_elf_gnu_build_id(elf, &own) != (ssize_t)cursor_left(&id) ||
	    memcmp(own, id.at, cursor_left(&id)) != 0) {
		elf_end(elf);
		return false;
	}
	object->shared_fd = take_fd(&fd);
	object->shared_elf = elf;
	return true;
}

/* What dwz has moved out of its DWARF. The link has a path, and then a build ID. */
static void find_shared_part(struct object *object, int root_fd)
{
	GElf_Shdr header;
	Elf_Scn *section = object_section(object->debug_elf ? object->debug_elf : object->elf,
					  ".gnu_debugaltlink", &header);
	const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	if (!data || !data->d_buf)
		return;
	struct cursor link = cursor_over(data->d_buf, data->d_size);
	const char *path = cursor_string(&link);
	if (!path || !cursor_left(&link))
		return;
	scoped_free char *by_id = path_by_build_id((const void *)link.at, cursor_left(&link));
	scoped_free char *handle =
		xasprintf("/proc/self/fd/%d", object->debug_elf ? object->debug_fd : object->fd);
	scoped_free char *holder = *path == '/' ? NULL : realpath(handle, NULL);
	scoped_free char *whole =
		holder ? xasprintf("%.*s%s", (int)(basename(holder) - holder), holder, path) : NULL;
	const int roots[] = { root_fd, -1 };
	for (size_t i = root_fd < 0; i < COUNT_OF(roots); i++)
		if (try_shared_part(object, roots[i], by_id, link) ||
		    try_shared_part(object, roots[i], whole ? whole : path, link))
			return;
}

static bool find_debug_file(struct object *object, int root_fd)
{
	const unsigned char *id;
	ssize_t size = dwelf_elf_gnu_build_id(object->elf, (const void **)&id);
	scoped_free char *by_id = size > 0 ? path_by_build_id(id, size) : NULL;
	if (by_id && try_debug_file(object, root_fd, by_id, 0))
		return true;

	GElf_Word checksum;
	const char *link = dwelf_elf_gnu_debuglink(object->elf, &checksum);
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { DEBUG_DIRECTORY, "" } };
	for (size_t i = 0; link && i < COUNT_OF(places); i++) {
		scoped_free char *path = xasprintf("%s%.*s%s%s", places[i][0],
						   (int)(basename(object->path) - object->path),
						   object->path, places[i][1], link);
		if (strcmp(path, object->path) != 0 &&
		    try_debug_file(object, root_fd, path, checksum))
			return true;
	}
	return false;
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

static void add_symbols(struct object *object, Elf *elf, uint32_t type)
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
		// The dynamic table has the versioned ones too, and says more of them.
		if (!name || !*name || strchr(name, '@') || entry.st_shndx == SHN_UNDEF ||
		    !entry.st_value ||
		    (kind != STT_FUNC && kind != STT_GNU_IFUNC && kind != STT_OBJECT))
			continue;
		GElf_Versym version = 0;
		if (versions)
			gelf_getversym(versions, i, &version);
		*array_push(object->symbols.items, object->symbols.count) = (struct symbol){
			name,
			version_name(elf, version & INT16_MAX),
			entry.st_value,
			entry.st_size,
			kind == STT_FUNC   ? SYMBOL_FUNCTION :
			kind == STT_OBJECT ? SYMBOL_DATA :
					     SYMBOL_RESOLVER,
			GELF_ST_BIND(entry.st_info) != STB_LOCAL,
			version > INT16_MAX,
		};
	}
}

static void object_destroy(struct object *object)
{
	debug_info_destroy(object->debug_info);
	map_destroy(&object->frame_rules, free);
	if (object->frames)
		dwarf_cfi_end(object->frames);

	symbol_table_destroy(&object->symbols);
	elf_end(object->shared_elf);
	close_indirect(&object->shared_fd);
	elf_end(object->debug_elf);
	elf_end(object->elf);
	elf_end(object->whole);
	close_indirect(&object->debug_fd);
	close_indirect(&object->fd);
	free(object->path);
	free(object);
}

/* The first of a type that has an address or, with by_offset, an offset. */
static bool find_segment(const struct object *object, uint32_t type, uint64_t place, bool by_offset,
			 GElf_Phdr *ret)
{
	for (int i = 0; gelf_getphdr(object->elf, i, ret); i++)
		if (ret->p_type == type &&
		    (type != PT_LOAD ||
		     place - (by_offset ? ret->p_offset : ret->p_vaddr) < ret->p_filesz))
			return true;
	return false;
}

static struct error *object_read(struct object *object, int root_fd)
{
	GElf_Ehdr header;
	GElf_Shdr section;
	if (!gelf_getehdr(object->elf, &header) ||
	    (header.e_type != ET_EXEC && header.e_type != ET_DYN))
		return error_new("'%s' is not a linked program or library", object->path);
	if (header.e_machine != OWN_MACHINE || gelf_getclass(object->elf) != ELFCLASS64)
		return error_new("'%s' is not a 64-bit program for this processor", object->path);
	if (!object_section(object->elf, ".debug_info", &section) &&
	    (root_fd < 0 || !find_debug_file(object, root_fd)))
		find_debug_file(object, -1);
	find_shared_part(object, root_fd);

	add_symbols(object, object->elf, SHT_DYNSYM);
	add_symbols(object, object->elf, SHT_SYMTAB);
	add_symbols(object, object->debug_elf, SHT_SYMTAB);
	symbol_table_sort(&object->symbols);
	object->whole = elf_begin(object->fd, ELF_C_READ, NULL);
	// Without the section, libdw reads all of the file to find the frames by their segment.
	if (object_section(object->elf, ".eh_frame", &section))
		object->frames = dwarf_getcfi_elf(object->elf);
	else if (find_segment(object, PT_GNU_EH_FRAME, 0, false, &(GElf_Phdr){ 0 }) &&
		 elf_rawfile(object->whole, NULL))
		object->frames = dwarf_getcfi_elf(object->whole);
	const void *id;
	ssize_t id_size = dwelf_elf_gnu_build_id(object->elf, &id);
	if (id_size > 0)
		memcpy(object->build_id.bytes, id,
		       object->build_id.size =
			       MIN((size_t)id_size, sizeof(object->build_id.bytes)));
	if (object_section(object->elf, ".go.buildinfo", &section) ||
	    object_section(object->elf, ".note.go.buildid", &section)) {
		const struct symbol *start = symbol_table_named(&object->symbols, "runtime.text"),
				    *end = symbol_table_named(&object->symbols, "runtime.etext");
		object->go_code = start && end ? (struct extent){ start->address, end->address } :
						 (struct extent){ 0, UINT64_MAX };
	}
	return NULL;
}

struct error *objects_add(struct objects *objects, int fd, const char *path, int root_fd,
			  struct object **ret)
{
	struct stat info = { 0 };
	for (size_t i = 0; fd >= 0 && fstat(fd, &info) == 0 && i < objects->count; i++) {
		*ret = objects->items[i];
		if ((*ret)->device == info.st_dev && (*ret)->inode == info.st_ino &&
		    object_is_intact(*ret)) {
			close(fd);
			return NULL;
		}
	}
	struct object *object = xcalloc(1, sizeof(*object));
	*object = (struct object){ xstrdup(path),	 -1,
				   info.st_dev,		 info.st_ino,
				   .debug_fd = -1,	 .shared_fd = -1,
				   .size = info.st_size, .modified = info.st_mtim };
	struct error *err = elf_open(fd, path, &object->fd, &object->elf);
	if (!err)
		err = object_read(object, root_fd);
	if (err)
		object_destroy(object);
	else
		*ret = *array_push(objects->items, objects->count) = object;
	return err;
}

bool object_is_intact(const struct object *object)
{
	struct stat info;
	return fstat(object->fd, &info) == 0 && (size_t)info.st_size == object->size &&
	       info.st_mtim.tv_sec == object->modified.tv_sec &&
	       info.st_mtim.tv_nsec == object->modified.tv_nsec;
}

struct object *objects_add_vdso(struct objects *objects)
{
	for (size_t i = 0; i < objects->count; i++)
		if (strcmp(objects->items[i]->path, VDSO_PATH) == 0)
			return objects->items[i];
	// Its table of sections comes last.
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	scoped_fd int fd = memfd_create("vdso", MFD_CLOEXEC);
	struct object *object = NULL;
	if (image && fd >= 0 &&
	    !file_write(fd, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize, 0))
		error_destroy(objects_add(objects, take_fd(&fd), VDSO_PATH, -1, &object));
	return object;
}

void objects_keep(struct objects *objects, const struct map *wanted)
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

void objects_destroy(struct objects *objects)
{
	objects_keep(objects, &(struct map){ 0 });
	free(objects->items);
}

bool object_offset_of(const struct object *object, uint64_t address, uint32_t flags, uint64_t *ret)
{
	GElf_Phdr segment;
	if (!find_segment(object, PT_LOAD, address, false, &segment) ||
	    (segment.p_flags & flags) != flags)
		return false;
	*ret = address - segment.p_vaddr + segment.p_offset;
	return *ret < object->size;
}

bool object_address_of(const struct object *object, uint64_t offset, uint64_t *ret)
{
	GElf_Phdr segment;
	if (!find_segment(object, PT_LOAD, offset, true, &segment))
		return false;
	*ret = offset - segment.p_offset + segment.p_vaddr;
	return true;
}

const uint8_t *object_bytes(const struct object *object, uint64_t address, size_t size)
{
	GElf_Phdr segment;
	size_t file_size;
	const char *file = elf_rawfile(object->whole, &file_size);
	if (!file || !find_segment(object, PT_LOAD, address, false, &segment) ||
	    size > segment.p_filesz - (address - segment.p_vaddr))
		return NULL;
	uint64_t offset = address - segment.p_vaddr + segment.p_offset;
	return offset < file_size && size <= file_size - offset ? (const uint8_t *)file + offset :
								  NULL;
}

bool object_read_code(const struct object *object, uint64_t address, void *into, size_t size)
{
	uint64_t offset;
	return object_offset_of(object, address, PF_X, &offset) &&
	       pread(object->fd, into, size, (off_t)offset) == (ssize_t)size;
}

/* By the table in .eh_frame_hdr, as every linker writes it. */
static bool find_unwinding_entry(const struct object *object, uint64_t address, struct extent *ret)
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

bool object_function_at(const struct object *object, uint64_t address, struct extent *ret)
{
	const struct symbol *symbol = symbol_table_at(&object->symbols, address);
	if (!symbol || !symbol->size)
		return find_unwinding_entry(object, address, ret);
	*ret = (struct extent){ symbol->address, symbol->address + symbol->size };
	return true;
}

struct relocation *object_relocations(const struct object *object, size_t *ret_count)
{
	struct relocation *relocations = NULL;
	*ret_count = 0;
	GElf_Shdr header, names = { 0 };
	Elf_Data *symbols = next_data(object->elf, SHT_DYNSYM, &(Elf_Scn *){ NULL }, &names), *data;
	for (Elf_Scn *section = NULL;
	     (data = next_data(object->elf, SHT_RELA, &section, &header));) {
		GElf_Rela entry;
		for (int i = 0; header.sh_flags & SHF_ALLOC && gelf_getrela(data, i, &entry); i++) {
			GElf_Sym symbol = { 0 };
			const char *name =
				symbols && gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info),
						       &symbol) ?
					elf_strptr(object->elf, names.sh_link, symbol.st_name) :
					NULL;
			*array_push(relocations, *ret_count) =
				(struct relocation){ entry.r_offset, GELF_R_TYPE(entry.r_info),
						     entry.r_addend, name ? name : "",
						     symbol.st_shndx ? symbol.st_value : 0 };
		}
	}
	return relocations;
}
