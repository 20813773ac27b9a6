/* A program or a library, with its separate debug file. Addresses are those that it was linked for.
 */
#pragma once

#include <elfutils/libdw.h>
#include <sys/types.h>

#include "base/map.h"
#include "base/path.h"
#include "binary/debug_files.h"
#include "binary/elf_file.h"
#include "binary/symbol_search.h"

struct extent {
	uint64_t start;
	uint64_t end;
};

/* Of no size if there is none. */
struct build_id {
	uint8_t size;
	uint8_t bytes[20]; /* a longer one's first */
};

struct object {
	char *path; /* as its process knows it */
	int fd;
	dev_t device;
	ino_t inode;
	Elf *elf;
	Elf *raw_elf; /* libelf leaks the sections that it has read, once it reads all of a file */
	struct debug_files debug_files;
	struct symbol_table symbols;
	Dwarf_CFI *cfi;		       /* or NULL */
	struct extent go_code;	       /* empty unless it is a Go program, which may have C's too */
	struct debug_info *debug_info; /* made at first need */
	size_t size;
	struct timespec modified;
	struct build_id build_id;
	struct map frame_rules; /* as they are needed */
};

/* Each file is opened once. All zeros is empty. */
struct objects {
	struct object **items;
	size_t count;
};

/*
 * Takes a descriptor, which may be O_PATH. Debug files are looked for below root_fd, which may be
 * -1, and below our own root.
 */
struct error *objects_add(struct objects *objects, int fd, const char *path, int root_fd,
			  struct object **ret);
/* Closes all but those whose addresses are keys of the map. */
void objects_keep(struct objects *objects, const struct map *wanted);
void objects_destroy(struct objects *objects);

/* False if no segment with these PF_ flags has it in the file. */
bool object_offset_of(const struct object *object, uint64_t address, uint32_t flags, uint64_t *ret);
bool object_address_of(const struct object *object, uint64_t offset, uint64_t *ret);

/* The file's bytes at an address, or NULL if they are not all there. */
const uint8_t *object_bytes(const struct object *object, uint64_t address, size_t size);

/* The same without reading the whole file. */
bool object_read_code(const struct object *object, uint64_t address, void *into, size_t size);

/* Whether the file is as it was when it was opened. Parts of it are read only at need. */
bool object_is_intact(const struct object *object);

#define VDSO_PATH "[vdso]"
/* This process's, which is every 64-bit one's. */
struct object *objects_add_vdso(struct objects *objects);

static inline Elf *object_dwarf_file(const struct object *object)
{
	return object->debug_files.debug_elf ? object->debug_files.debug_elf : object->elf;
}

struct debug_info *object_debug_info(struct object *object);
bool debug_info_function(struct object *object, uint64_t address, Dwarf_Die *ret);

static inline bool object_has_go_at(const struct object *object, uint64_t address)
{
	return address >= object->go_code.start && address < object->go_code.end;
}

/* Of the function that an address is in, by its symbol or else its unwinding entry. */
bool object_function_at(const struct object *object, uint64_t address, struct extent *ret);
