#include "binary/dwarf_types.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum { NESTING_MAX = 16, LABELS_MAX = 1024 };

bool dwarf_type_of(Dwarf_Die *entry, Dwarf_Die *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Die named;
	return dwarf_formref_die(dwarf_attr_integrate(entry, DW_AT_type, &attribute), &named) &&
	       dwarf_peel_type(&named, ret) == 0;
}

static Dwarf_Word attribute_number(Dwarf_Die *entry, unsigned name, Dwarf_Word otherwise)
{
	Dwarf_Attribute attribute;
	dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &otherwise);
	return otherwise;
}

static Dwarf_Word size_of(Dwarf_Die *type)
{
	Dwarf_Word size = 0;
	dwarf_aggregate_size(type, &size);
	return size;
}

static bool is_pointer_or_reference(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);
	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	       tag == DW_TAG_rvalue_reference_type;
}

static bool is_aggregate(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool is_float(Dwarf_Die *type)
{
	Dwarf_Word encoding = attribute_number(type, DW_AT_encoding, 0);
	return encoding == DW_ATE_float || encoding == DW_ATE_complex_float;
}

enum { HAS_FLOAT = 1, MAY_BE_NONTRIVIAL = 2, HAS_WIDE_ALIGNMENT = 4 };

/*
 * Returns the traits of a type that affect how it is passed. A C++ class with methods or base
 * classes may be non-trivial, and is then passed by its address.
 */
static unsigned aggregate_traits(Dwarf_Die *type, int depth)
{
	Dwarf_Die child, inner;
	if (depth == NESTING_MAX)
		return MAY_BE_NONTRIVIAL;
	if (dwarf_tag(type) == DW_TAG_array_type)
		return dwarf_type_of(type, &inner) ? aggregate_traits(&inner, depth + 1) : 0;
	unsigned found = is_float(type)				? HAS_FLOAT :
			 dwarf_hasattr(type, DW_AT_declaration) ? MAY_BE_NONTRIVIAL :
								  0;
#ifdef __aarch64__
	// A widely aligned value may skip a register, to begin in an even-numbered one.
	if (attribute_number(type, DW_AT_alignment, 0) > 8 ||
	    (!is_aggregate(type) && size_of(type) > 8))
		found |= HAS_WIDE_ALIGNMENT;
#endif
	for (int more = is_aggregate(type) ? dwarf_child(type, &child) : 1;
	     more == 0 && !(found & MAY_BE_NONTRIVIAL); more = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_subprogram || tag == DW_TAG_inheritance)
			found |= MAY_BE_NONTRIVIAL;
		else if (tag == DW_TAG_member && dwarf_type_of(&child, &inner))
			found |= aggregate_traits(&inner, depth + 1);
	}
	return found;
}

struct passing dwarf_passing(Dwarf_Die *type)
{
	Dwarf_Word size = is_pointer_or_reference(type) ? 8 : size_of(type);
	unsigned words = (size + 7) / 8;
	if (!is_aggregate(type))
		return (struct passing){ words != 1	? PASSED_UNKNOWN :
					 is_float(type) ? PASSED_AS_FLOAT :
							  PASSED_IN_WORDS,
					 words };
	unsigned found = aggregate_traits(type, 0);
#ifdef __x86_64__
	if (words > 2 && !(found & MAY_BE_NONTRIVIAL) &&
	    attribute_number(type, DW_AT_alignment, 0) <= 8)
		return (struct passing){ PASSED_IN_MEMORY, words };
#endif
	return (struct passing){ found || words > 2 || size < 2 ? PASSED_UNKNOWN : PASSED_IN_WORDS,
				 words };
}

static Dwarf_Die entry_of(const struct c_types *types, uint64_t type)
{
	Dwarf_Die entry = { 0 };
	dwarf_die_addr_die(((const struct dwarf_types *)types)->dwarf, (void *)(uintptr_t)type,
			   &entry);
	return entry;
}

static bool is_pointer(const struct c_types *types, uint64_t type)
{
	Dwarf_Die entry = entry_of(types, type);
	return is_pointer_or_reference(&entry);
}

static void place_member(Dwarf_Die *member, Dwarf_Die *type, struct c_member *ret)
{
	Dwarf_Word bits = 8 * attribute_number(member, DW_AT_data_member_location, 0) +
			  attribute_number(member, DW_AT_data_bit_offset, 0);
	*ret = (struct c_member){ (uintptr_t)type->addr,
				  .bit_size = attribute_number(member, DW_AT_bit_size, 0) };
	// Before DWARF 5, a bit field is counted from the top of its word.
	if (dwarf_hasattr(member, DW_AT_bit_offset))
		bits += 8 * size_of(type) - attribute_number(member, DW_AT_bit_offset, 0) -
			ret->bit_size;
	ret->offset = bits / 8;
	ret->bit_offset = bits % 8;
}

/* Finds a member by name, also within base classes and anonymous members. */
static bool search_members(Dwarf_Die *aggregate, struct substring name, int depth,
			   struct c_member *ret)
{
	Dwarf_Die child, type;
	for (int more = is_aggregate(aggregate) && depth < NESTING_MAX ?
				dwarf_child(aggregate, &child) :
				1;
	     more == 0; more = dwarf_siblingof(&child, &child)) {
		const char *member_name = dwarf_diename(&child);
		if ((dwarf_tag(&child) != DW_TAG_member &&
		     dwarf_tag(&child) != DW_TAG_inheritance) ||
		    dwarf_hasattr(&child, DW_AT_declaration) ||
		    dwarf_hasattr(&child, DW_AT_virtuality) || !dwarf_type_of(&child, &type))
			continue;
		if (member_name && substring_equals(name, member_name)) {
			place_member(&child, &type, ret);
			return true;
		}
		if (!member_name && search_members(&type, name, depth + 1, ret)) {
			ret->offset += attribute_number(&child, DW_AT_data_member_location, 0);
			return true;
		}
	}
	return false;
}

static bool find_member(const struct c_types *types, uint64_t type, struct substring name,
			struct c_member *ret)
{
	Dwarf_Die entry = entry_of(types, type);
	return (!is_pointer_or_reference(&entry) || dwarf_type_of(&entry, &entry)) &&
	       search_members(&entry, name, 0, ret);
}

static bool has_characters(Dwarf_Die *type)
{
	Dwarf_Die element;
	const char *name = dwarf_type_of(type, &element) ? dwarf_diename(&element) : NULL;
	return name && strcmp(name, "char") == 0;
}

static void add_labels(Dwarf_Die *type, struct field *field)
{
	Dwarf_Die child;
	unsigned spare = 64 - 8 * field->type.size;
	for (int more = dwarf_child(type, &child); more == 0 && field->label_count < LABELS_MAX;
	     more = dwarf_siblingof(&child, &child)) {
		uint64_t top = attribute_number(&child, DW_AT_const_value, 0) << spare;
		int64_t value = field->type.is_signed ? (int64_t)top >> spare :
							(int64_t)(top >> spare);
		if (dwarf_tag(&child) == DW_TAG_enumerator && dwarf_diename(&child))
			*array_push(field->labels, field->label_count) =
				(struct enum_label){ xstrdup(dwarf_diename(&child)), value, value };
	}
	field->type.style = field->label_count ? STYLE_ENUM : STYLE_DECIMAL;
}

static bool describe(const struct c_types *types, uint64_t type, struct field *field,
		     uint32_t *ret_size)
{
	Dwarf_Die entry = entry_of(types, type), base = entry;
	int tag = dwarf_tag(&entry);
	Dwarf_Word size = size_of(&entry);
	*ret_size = tag == DW_TAG_array_type ? size : 0;
	field->type = (struct field_type)TYPE_STRING;
	if ((tag == DW_TAG_array_type || tag == DW_TAG_pointer_type) && has_characters(&entry))
		return size || tag == DW_TAG_pointer_type;
	if (tag == DW_TAG_array_type) {
		bool has_numbers = size && dwarf_type_of(&entry, &base) &&
				   dwarf_tag(&base) == DW_TAG_base_type &&
				   describe(types, (uintptr_t)base.addr, field, &(uint32_t){ 0 });
		field->type.shape = SHAPE_ARRAY;
		return has_numbers;
	}
	field->type = (struct field_type)TYPE_POINTER;
	if (is_pointer_or_reference(&entry))
		return true;
	if ((tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) || !size || size > 8 ||
	    !powerof2(size))
		return false;
	if (is_float(&entry)) {
		field->type = (struct field_type){ SHAPE_NUMBER, STYLE_FLOAT, size, true };
		return size >= sizeof(float) &&
		       attribute_number(&entry, DW_AT_encoding, 0) == DW_ATE_float;
	}

	if (tag == DW_TAG_enumeration_type)
		dwarf_type_of(&entry, &base);
	Dwarf_Word encoding = attribute_number(&base, DW_AT_encoding, DW_ATE_signed);
	field->type = (struct field_type)TYPE_INTEGER(size, encoding == DW_ATE_signed ||
								    encoding == DW_ATE_signed_char);
	if (encoding == DW_ATE_boolean && size == 1)
		field->type.style = STYLE_BOOL;
	if (tag == DW_TAG_enumeration_type)
		add_labels(&entry, field);
	return true;
}

struct dwarf_types dwarf_types(Dwarf *dwarf)
{
	return (struct dwarf_types){ { is_pointer, find_member, describe }, dwarf };
}
