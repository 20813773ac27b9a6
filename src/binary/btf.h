/*
 * The running kernel's types, read from its BTF. They let weft find the members of kernel
 * structures without the kernel's headers. A type is known by its BTF ID, and ID 0 means void or
 * not found.
 */
#pragma once

#include <bpf/btf.h>

#include "base/error.h"
#include "binary/prototype.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

/* The kernel's BTF, with an index by name. */
struct kernel_types {
	struct c_types base; /* the operations by which --fetch inspects these types */
	struct btf *btf;
	/*
	 * A hash table of the IDs of named types, by kind and name. It holds no keys, since the BTF
	 * has them, and so is a small fraction of the size of a string map.
	 */
	uint32_t *ids;
	size_t id_mask; /* the number of slots in `ids`, minus 1 */
};

/* Reads and indexes the kernel's BTF. The caller must destroy `types` even after a failure. */
struct error *kernel_types_load(struct kernel_types *types);
void kernel_types_destroy(struct kernel_types *types);

/*
 * Returns the ID of the first type with this `kind` and `name`, or 0 if there is none. `kind` must
 * be BTF_KIND_STRUCT, BTF_KIND_TYPEDEF, BTF_KIND_ENUM or BTF_KIND_FUNC.
 */
uint32_t kernel_types_find(const struct kernel_types *types, int kind, const char *name);

/* Returns the type with this `id`, after skipping any typedefs and qualifiers such as const. */
const struct btf_type *kernel_types_resolve(const struct kernel_types *types, uint32_t id);

/*
 * Returns the parameter at `index` of the function, or pointer to a function, with this `id`.
 * Returns NULL if there is no such parameter.
 */
const struct btf_param *kernel_types_parameter(const struct kernel_types *types, uint32_t id,
					       unsigned index);

enum { MEMBER_POINTERS_MAX = 7 };

/*
 * How to reach a nested member from the address of a structure. For each of `pointers` in turn,
 * load the pointer at that offset from the current address. The member is then the `size` bytes at
 * `offset`. All offsets are in bytes.
 */
struct member_path {
	uint32_t pointers[MEMBER_POINTERS_MAX];
	unsigned pointer_count;
	uint32_t offset;
	uint32_t size;
	uint32_t type;	    /* the member's BTF ID */
	uint8_t bit_offset; /* the bit at which a bit field begins in the byte at `offset` */
	uint8_t bit_size;   /* the number of bits in a bit field, or 0 for any other member */
};

/*
 * Finds the member that a `path` such as "a.b->c" names, starting from the structure, or pointer to
 * one, with this `id`. "." and "->" are interchangeable. Returns false if there is no such member,
 * or if it lies behind more than MEMBER_POINTERS_MAX pointers.
 */
bool kernel_types_find_member(const struct kernel_types *types, uint32_t id, const char *path,
			      struct member_path *ret);

/*
 * Returns the byte offset of the member that `path` names as "STRUCTURE.MEMBER". Returns -1 if the
 * kernel has no such member, or if it lies behind a pointer.
 */
int32_t kernel_types_offset(const struct kernel_types *types, const char *path);

/*
 * Sets the type and enum labels of `field` to represent the C type `id`. A pointer to char or an
 * array of char becomes a string, and another pointer, an integer or an enum becomes a number.
 * Returns false for any other type.
 */
bool kernel_types_describe(const struct kernel_types *types, uint32_t id, struct field *field);

/*
 * Describes the parameters and result of the kernel function `name`. Returns false if the BTF lacks
 * that function. The caller frees `ret->parameters`.
 */
bool kernel_types_prototype(const struct kernel_types *types, const char *name,
			    struct prototype *ret);
