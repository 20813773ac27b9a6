#include "binary/dwarf_locations.h"

#include <dwarf.h>

#include "base/memory.h"

/*
 * Finds the location expression for `address`, and returns its number of operations, or 0. Several
 * states of the source can share one address, and all but the last have an empty range. The first
 * is the one that holds at the start of the call.
 */
static size_t find_expression(Dwarf_Attribute *attribute, uint64_t address, Dwarf_Op **ret)
{
	Dwarf_Addr base, start, end;
	size_t count;
	for (ptrdiff_t next = 0;
	     (next = dwarf_getlocations(attribute, next, &base, &start, &end, ret, &count)) > 0;)
		if (start == address || (start < address && address < end))
			return count;
	return 0;
}

/* Decodes an operation that stands for a register's value plus an offset. */
static bool read_register_offset(const Dwarf_Op *step, struct parameter *ret)
{
	if (step->atom == DW_OP_bregx) {
		ret->dwarf_register = step->number < BASE_REGISTERS ? (int)step->number : -1;
		ret->offset = (int64_t)step->number2;
	} else {
		ret->dwarf_register = step->atom - DW_OP_breg0;
		ret->offset = (int64_t)step->number;
	}
	return ret->dwarf_register >= 0 && ret->dwarf_register < BASE_REGISTERS;
}

static bool read_register(const Dwarf_Op *step, struct parameter *ret)
{
	ret->dwarf_register = step->atom - DW_OP_reg0;
	ret->offset = 0;
	return ret->dwarf_register >= 0 && ret->dwarf_register < BASE_REGISTERS;
}

static bool find_frame_base(struct elf_object *object, uint64_t address, struct parameter *ret)
{
	struct address_range extent;
	Dwarf_Die function;
	Dwarf_Attribute attribute;
	Dwarf_Op *steps;
	if (!object_function_at(object, address, &extent) ||
	    !object_function_entry(object, extent.start, &function) ||
	    !dwarf_attr(&function, DW_AT_frame_base, &attribute) ||
	    find_expression(&attribute, address, &steps) != 1)
		return false;
	// A register is the frame's base only once the prologue has set it up.
	if (steps->atom != DW_OP_call_frame_cfa)
		return address != extent.start &&
		       (read_register(steps, ret) || read_register_offset(steps, ret));
	scoped_free Dwarf_Frame *frame = NULL;
	size_t count;
	return object->cfi && dwarf_cfi_addrframe(object->cfi, address, &frame) == 0 &&
	       dwarf_frame_cfa(frame, &steps, &count) == 0 && count == 1 &&
	       read_register_offset(steps, ret);
}

static enum parameter_form read_constant(Dwarf_Attribute *location, Dwarf_Op *step,
					 struct parameter *ret)
{
	Dwarf_Attribute indexed;
	Dwarf_Addr address = step->number;
	if (step->atom == DW_OP_addr ||
	    (step->atom == DW_OP_addrx && dwarf_getlocation_attr(location, step, &indexed) == 0 &&
	     dwarf_formaddr(&indexed, &address) == 0)) {
		ret->offset = (int64_t)address;
		return PARAMETER_ADDRESS;
	}
	bool is_literal = step->atom >= DW_OP_lit0 && step->atom <= DW_OP_lit31;
	ret->offset = is_literal ? step->atom - DW_OP_lit0 : (int64_t)step->number;
	return is_literal || (step->atom >= DW_OP_const1u && step->atom <= DW_OP_consts) ?
		       PARAMETER_CONSTANT :
		       PARAMETER_UNAVAILABLE;
}

static enum parameter_form read_location(struct elf_object *object, Dwarf_Die *entry,
					 uint64_t address, struct parameter *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Word constant;
	// Compilers write a negative constant in the signed form, and the others unsigned.
	if (dwarf_formudata(dwarf_attr(entry, DW_AT_const_value, &attribute), &constant) == 0) {
		ret->offset = (int64_t)constant;
		return PARAMETER_CONSTANT;
	}
	Dwarf_Op *steps = NULL;
	size_t count = dwarf_attr(entry, DW_AT_location, &attribute) ?
			       find_expression(&attribute, address, &steps) :
			       0;
	bool is_value = count == 2 && steps[1].atom == DW_OP_stack_value;
	if (count != 1 && !is_value)
		return PARAMETER_UNAVAILABLE;
	if (read_register(steps, ret))
		return PARAMETER_IN_REGISTER;
	if (steps->atom == DW_OP_fbreg && find_frame_base(object, address, ret))
		ret->offset += (int64_t)steps->number;
	else if (!read_register_offset(steps, ret))
		return is_value ? read_constant(&attribute, steps, ret) : PARAMETER_UNAVAILABLE;
	if (ret->offset != (int32_t)ret->offset)
		return PARAMETER_UNAVAILABLE;
	return is_value ? PARAMETER_IN_REGISTER : PARAMETER_IN_MEMORY;
}

void parameter_locate(struct elf_object *object, Dwarf_Die *entry, uint64_t address,
		      struct parameter *parameter)
{
	parameter->form = read_location(object, entry, address, parameter);
}
