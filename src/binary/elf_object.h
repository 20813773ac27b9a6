/*
 * An opened program or shared library, with its symbols, unwinding tables and debug files. Probes,
 * stack unwinding and the symbolizer all work on these objects. An "address" here is the virtual
 * address that the file was linked for, not where a process has loaded it, and an "offset" is a
 * position in the file.
 */
#pragma once

#include <elfutils/libdw.h>
#include <sys/types.h>

#include "base/map.h"
#include "binary/debug_files.h"
#include "binary/elf_file.h"

/* The addresses from `start` up to, but not including, `end`. */
struct address_range {
	uint64_t start;
	uint64_t end;
};

/* A file's GNU build ID. `size` is 0 if the file has none. */
struct build_id {
	uint8_t size;
	uint8_t bytes[20]; /* a longer ID is truncated */
};

/* One opened program or library. It belongs to the `struct elf_objects` that opened it. */
struct elf_object {
	char *path; /* the path as the traced process knows it */
	int fd;
	dev_t device;
	ino_t inode;
	Elf *elf;
	/*
	 * A second handle, for reading the whole file. Doing that through `elf` would make libelf
	 * leak the sections that it had already read.
	 */
	Elf *raw_elf;
	struct debug_files debug_files;
	struct symbol_table symbols;
	Dwarf_CFI *cfi; /* the unwinding tables in .eh_frame, or NULL */
	/*
	 * The addresses of the file's Go code, which may lie beside C code; empty if there is none.
	 */
	struct address_range go_code;
	struct debug_info *debug_info; /* NULL until object_debug_info() is called */
	/* The file's size and modification time when it was opened. */
	size_t size;
	struct timespec modified;
	struct build_id build_id;
	struct map frame_rules; /* the unwinding rules that frame_rule_find() has cached */
};

/* A set of opened objects, in which each file is opened only once. A zeroed set is empty. */
struct elf_objects {
	struct elf_object **items;
	size_t count;
};

/*
 * Sets `*ret` to the object for the file that `fd` refers to, opening the file unless the set
 * already has it unchanged. `fd` may be an O_PATH descriptor, and is always closed. Debug files are
 * searched for below the root directory `root_fd`, unless that is -1, and then below weft's own
 * root.
 */
struct error *objects_add(struct elf_objects *objects, int fd, const char *path, int root_fd,
			  struct elf_object **ret);

/* Closes every object in the set except those whose pointers are keys of `wanted`. */
void objects_keep(struct elf_objects *objects, const struct map *wanted);
void objects_destroy(struct elf_objects *objects);

/*
 * Converts an address to an offset in the file. Returns false unless the address is in a loaded
 * segment that has all the `flags`, such as PF_X, and in the part of that segment that the file
 * stores.
 */
bool object_offset_of(const struct elf_object *object, uint64_t address, uint32_t flags,
		      uint64_t *ret);

/* Converts an offset in the file to an address. Returns false if no segment loads that offset. */
bool object_address_of(const struct elf_object *object, uint64_t offset, uint64_t *ret);

/*
 * Returns the `size` bytes at `address`, or NULL unless one segment has them all in the file. The
 * first call reads the whole file into memory.
 */
const uint8_t *object_bytes(const struct elf_object *object, uint64_t address, size_t size);

/*
 * Copies `size` bytes from the executable code at `address`, and returns whether it could. Unlike
 * object_bytes(), this does not read the whole file into memory.
 */
bool object_read_code(const struct elf_object *object, uint64_t address, void *into, size_t size);

/*
 * Returns whether the file still has the size and modification time that it had when it was opened.
 * Parts of it are read only on demand, and would not match the rest after a change.
 */
bool object_is_unchanged(const struct elf_object *object);

/* The `path` of the vDSO's object, as /proc/PID/maps shows it. */
#define VDSO_PATH "[vdso]"

/*
 * Returns the object for the vDSO, adding it to the set if need be, or NULL on failure. It is
 * copied from weft's own vDSO, which is the same as that of every 64-bit process.
 */
struct elf_object *objects_add_vdso(struct elf_objects *objects);

/*
 * Returns the file that holds the object's DWARF: its separate debug file, or else the object
 * itself.
 */
static inline Elf *object_dwarf_file(const struct elf_object *object)
{
	return object->debug_files.debug_elf ? object->debug_files.debug_elf : object->elf;
}

/* Returns the object's DWARF, which is opened at the first call. The result is never NULL. */
struct debug_info *object_debug_info(struct elf_object *object);

/*
 * Finds the DWARF entry of the function, or separate part of a function, that begins exactly at
 * `address`. Returns false if there is none.
 */
bool object_function_entry(struct elf_object *object, uint64_t address, Dwarf_Die *ret);

/* Returns whether the code at `address` was compiled from Go. */
static inline bool object_has_go_at(const struct elf_object *object, uint64_t address)
{
	return address >= object->go_code.start && address < object->go_code.end;
}

/*
 * Finds the address range of the function that contains `address`, from its symbol or, failing
 * that, from its entry in the unwinding table. Returns false if neither covers the address.
 */
bool object_function_at(const struct elf_object *object, uint64_t address,
			struct address_range *ret);

/* Returns whether running `name`, which is looked up in PATH, would execute the object's file. */
bool object_is_program(const struct elf_object *object, const char *name);
