#include "binary/btf.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

static const char *name_at(const struct kernel_types *types, uint32_t offset)
{
	return btf__name_by_offset(types->btf, offset);
}

static int kind_of(const struct btf_type *type)
{
	return btf_is_any_enum(type) ? BTF_KIND_ENUM : btf_kind(type);
}

/* Returns the slot that holds the type's ID, or else the free slot where it belongs. */
static uint32_t *find_slot(const struct kernel_types *types, int kind, const char *name)
{
	for (size_t at = (text_hash(name) >> 16) + kind;; at++) {
		uint32_t *slot = &types->ids[at & types->id_mask];
		const struct btf_type *type = btf__type_by_id(types->btf, *slot);
		if (!*slot ||
		    (kind_of(type) == kind && strcmp(name_at(types, type->name_off), name) == 0))
			return slot;
	}
}

static bool c_is_pointer(const struct c_types *types, uint64_t type)
{
	return btf_is_ptr(kernel_types_resolve((const struct kernel_types *)types, type));
}

static bool c_find_member(const struct c_types *types, uint64_t type, struct substring name,
			  struct c_member *ret)
{
	scoped_free char *path = xstrndup(name.text, name.length);
	struct member_path member_path;
	bool found = kernel_types_find_member((const struct kernel_types *)types, type, path,
					      &member_path);
	*ret = (struct c_member){ member_path.type, member_path.offset, member_path.bit_offset,
				  member_path.bit_size };
	return found;
}

static bool c_describe(const struct c_types *base, uint64_t type, struct field *field,
		       uint32_t *ret_size)
{
	const struct kernel_types *types = (const struct kernel_types *)base;
	bool is_array = btf_is_array(kernel_types_resolve(types, type));
	*ret_size = is_array ? MAX(btf_array(kernel_types_resolve(types, type))->nelems, 1) : 0;
	return kernel_types_describe(types, type, field);
}

struct error *kernel_types_load(struct kernel_types *types)
{
	*types = (struct kernel_types){ .base = { c_is_pointer, c_find_member, c_describe } };
	if (access(BTF_PATH, F_OK) < 0)
		return error_new("this kernel has no BTF (" BTF_PATH
				 " is missing); mount /sys, or use a kernel built with "
				 "CONFIG_DEBUG_INFO_BTF, as most distributions' are");
	libbpf_set_print(NULL);
	if (!(types->btf = btf__parse_raw(BTF_PATH)))
		return error_advise(error_os(errno, "cannot read the kernel's BTF in " BTF_PATH),
				    "a newer libbpf may be able to");

	uint32_t count = btf__type_cnt(types->btf);
	for (types->id_mask = 1; types->id_mask < count;)
		types->id_mask = 2 * types->id_mask + 1;
	types->ids = xcalloc(types->id_mask + 1, sizeof(*types->ids));
	// Go backwards, so that of several types with one name the first is kept.
	for (uint32_t id = count; --id;) {
		const struct btf_type *type = btf__type_by_id(types->btf, id);
		int kind = kind_of(type);
		if (type->name_off && (kind == BTF_KIND_STRUCT || kind == BTF_KIND_TYPEDEF ||
				       kind == BTF_KIND_ENUM || kind == BTF_KIND_FUNC))
			*find_slot(types, kind, name_at(types, type->name_off)) = id;
	}
	return NULL;
}

void kernel_types_destroy(struct kernel_types *types)
{
	btf__free(types->btf);
	free(types->ids);
}

uint32_t kernel_types_find(const struct kernel_types *types, int kind, const char *name)
{
	return types->ids ? *find_slot(types, kind, name) : 0;
}

const struct btf_type *kernel_types_resolve(const struct kernel_types *types, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(types->btf, id);
	while (btf_is_mod(type) || btf_is_typedef(type))
		type = btf__type_by_id(types->btf, type->type);
	return type;
}

const struct btf_param *kernel_types_parameter(const struct kernel_types *types, uint32_t id,
					       unsigned index)
{
	const struct btf_type *type = kernel_types_resolve(types, id);
	if (btf_is_ptr(type) || btf_is_func(type))
		type = kernel_types_resolve(types, type->type);
	return btf_is_func_proto(type) && index < btf_vlen(type) ? &btf_params(type)[index] : NULL;
}

/* Finds a member by name, also within anonymous members, and adds its offset to `member_path`. */
static bool find_member(const struct kernel_types *types, const struct btf_type *type,
			struct substring name, struct member_path *member_path)
{
	for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *member_name = name_at(types, member->name_off);
		if (*member_name && substring_equals(name, member_name)) {
			member_path->type = member->type;
			member_path->bit_offset = btf_member_bit_offset(type, i) % 8;
			member_path->bit_size = btf_member_bitfield_size(type, i);
		} else if (*member_name ||
			   !find_member(types, kernel_types_resolve(types, member->type), name,
					member_path)) {
			continue;
		}
		member_path->offset += btf_member_bit_offset(type, i) / 8;
		return true;
	}
	return false;
}

bool kernel_types_find_member(const struct kernel_types *types, uint32_t id, const char *path,
			      struct member_path *ret)
{
	*ret = (struct member_path){ .type = id };
	for (bool is_first = true; *path; is_first = false) {
		struct substring name = { path, strcspn(path, ".-") };
		path += name.length;
		path += strspn(path, ".->");
		const struct btf_type *type = kernel_types_resolve(types, ret->type);
		if (btf_is_ptr(type) && !is_first) {
			if (ret->pointer_count == MEMBER_POINTERS_MAX)
				return false;
			ret->pointers[ret->pointer_count++] = ret->offset;
			ret->offset = 0;
		}
		if (!find_member(types,
				 btf_is_ptr(type) ? kernel_types_resolve(types, type->type) : type,
				 name, ret))
			return false;
	}
	ret->size = MAX(btf__resolve_size(types->btf, ret->type), 0);
	return true;
}

int32_t kernel_types_offset(const struct kernel_types *types, const char *path)
{
	scoped_free char *name = xstrndup(path, strcspn(path, "."));
	struct member_path member_path;
	bool found = kernel_types_find_member(types,
					      kernel_types_find(types, BTF_KIND_STRUCT, name),
					      path + strlen(name) + 1, &member_path);
	return found && !member_path.pointer_count ? (int32_t)member_path.offset : -1;
}

static void add_labels(const struct kernel_types *types, const struct btf_type *type,
		       struct field *field)
{
	for (int i = 0; i < btf_vlen(type); i++) {
		bool is_wide = btf_is_enum64(type);
		int64_t value = is_wide ? (int64_t)btf_enum64_value(&btf_enum64(type)[i]) :
				field->type.is_signed ? btf_enum(type)[i].val :
							(int64_t)(uint32_t)btf_enum(type)[i].val;
		const char *name = name_at(types, is_wide ? btf_enum64(type)[i].name_off :
							    btf_enum(type)[i].name_off);
		*array_push(field->labels, field->label_count) =
			(struct enum_label){ xstrdup(name), value, value };
	}
}

static bool is_character(const struct kernel_types *types, uint32_t id)
{
	const struct btf_type *type = kernel_types_resolve(types, id);
	return btf_is_int(type) && strcmp(name_at(types, type->name_off), "char") == 0;
}

bool kernel_types_describe(const struct kernel_types *types, uint32_t id, struct field *field)
{
	const struct btf_type *type = kernel_types_resolve(types, id);
	if (btf_is_ptr(type)) {
		field->type = is_character(types, type->type) ? (struct field_type)TYPE_STRING :
								(struct field_type)TYPE_POINTER;
		return true;
	}
	if (btf_is_array(type)) {
		field->type = (struct field_type)TYPE_STRING;
		return is_character(types, btf_array(type)->type);
	}
	if ((!btf_is_int(type) && !btf_is_any_enum(type)) || type->size > 8)
		return false;

	bool is_signed = btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED :
					    btf_kflag(type);
	field->type = (struct field_type)TYPE_INTEGER(type->size, is_signed);
	if (btf_is_int(type) && btf_int_encoding(type) & BTF_INT_BOOL)
		field->type.style = STYLE_BOOL;
	if (btf_is_any_enum(type) && btf_vlen(type)) {
		field->type.style = STYLE_ENUM;
		add_labels(types, type, field);
	}
	return true;
}

bool kernel_types_prototype(const struct kernel_types *types, const char *name,
			    struct prototype *ret)
{
	uint32_t id = kernel_types_find(types, BTF_KIND_FUNC, name);
	if (!id)
		return false;
	uint32_t result = kernel_types_resolve(types, kernel_types_resolve(types, id)->type)->type;
	*ret = (struct prototype){ &types->base, .result = result ? RESULT_TYPED : RESULT_UNKNOWN,
				   .result_type = result };
	const struct btf_param *listed;
	unsigned words = btf__resolve_size(types->btf, result) > 16;
	for (unsigned i = 0; (listed = kernel_types_parameter(types, id, i)) && listed->type; i++) {
		int64_t size = btf__resolve_size(types->btf, listed->type);
		if (size > 16 || (size > 8 && words + 2 > ARGUMENT_REGISTERS))
			break;
		struct parameter *parameter = array_push(ret->parameters, ret->count);
		*parameter = argument_location(words);
		parameter->name = name_at(types, listed->name_off);
		parameter->type = listed->type;
		words += (size + 7) / 8;
	}
	return true;
}
