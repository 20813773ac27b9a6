/* The running kernel's types, from its BTF. An id of 0 is void, or none. */
#pragma once

#include <bpf/btf.h>

#include "base/error.h"
#include "binary/prototype.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

struct kernel_types {
	struct c_types base;
	struct btf *btf;
	uint32_t *ids; /* a hash table by kind and name, a quarter the size of a map */
	size_t id_mask;
};

/* They must be destroyed after a failure too. */
struct error *types_load(struct kernel_types *types);
void types_destroy(struct kernel_types *types);

/* kind is BTF_KIND_STRUCT, _TYPEDEF, _ENUM or _FUNC. */
uint32_t types_find(const struct kernel_types *types, int kind, const char *name);

/* Without typedefs and qualifiers. */
const struct btf_type *types_resolve(const struct kernel_types *types, uint32_t id);

/* Of a function, or of a pointer to one. NULL if it has no such parameter. */
const struct btf_param *types_parameter(const struct kernel_types *types, uint32_t id,
					unsigned index);

enum { MEMBER_POINTERS_MAX = 7 };

/* Where a member is: past the pointers at these offsets, each in what the last points to. */
struct member_path {
	uint32_t pointers[MEMBER_POINTERS_MAX];
	unsigned pointer_count;
	uint32_t offset;
	uint32_t size;
	uint32_t type;
	uint8_t bit_offset;
	uint8_t bit_size; /* or 0 */
};

/* Follows "a.b->c", where both marks mean the same, from a structure or a pointer to one. */
bool types_follow(const struct kernel_types *types, uint32_t id, const char *path,
		  struct member_path *ret);

/* The offset of "structure.member", or -1. */
int32_t types_offset(const struct kernel_types *types, const char *path);

/* Sets the type and labels of a number, or of a string: char * or an array of char. False for
 * others. */
bool types_describe(const struct kernel_types *types, uint32_t id, struct field *field);

/* False if there is no such function. The caller frees the parameters. */
bool types_prototype(const struct kernel_types *types, const char *name, struct prototype *ret);
