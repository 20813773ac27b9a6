#include "binary/dwarf_prototypes.h"

#include <dwarf.h>

#include "base/memory.h"
#include "binary/debug_info.h"
#include "binary/dwarf_locations.h"
#include "binary/dwarf_types.h"

/* Returns the register that DWARF says holds `parameter` at `address`, or -1 if it names none. */
static int find_register(Dwarf_Die *parameter, uint64_t address)
{
	Dwarf_Attribute location;
	Dwarf_Op *steps;
	size_t count;
	if (!dwarf_attr(parameter, DW_AT_location, &location) ||
	    dwarf_getlocation_addr(&location, address, &steps, &count, 1) != 1 || count != 1)
		return -1;
	int number = steps->atom - DW_OP_reg0;
	return number >= 0 && (number < GENERAL_REGISTERS ||
			       (number >= FIRST_VECTOR_REGISTER && steps->atom <= DW_OP_reg31)) ?
		       number :
		       -1;
}

/*
 * Counts the registers and stack words that the calling convention has given to the parameters so
 * far. After a parameter that is passed in an unknown way, later locations are uncertain.
 */
struct convention {
	bool is_certain;
	unsigned words;
	unsigned floats;
	unsigned stack_words;
};

/* Assigns the next parameter its location. Returns false if that is uncertain. */
static bool place_by_convention(struct convention *convention, struct passing passing,
				struct parameter *ret)
{
	enum { FLOAT_REGISTERS = 8 };
	convention->is_certain &= passing.kind != PASSED_UNKNOWN;
	if (passing.kind == PASSED_AS_FLOAT && convention->floats < FLOAT_REGISTERS) {
		*ret = (struct parameter){ .dwarf_register = FIRST_VECTOR_REGISTER +
							     (int)convention->floats++ };
	} else if (passing.kind == PASSED_IN_WORDS &&
		   convention->words + passing.words <= ARGUMENT_REGISTERS) {
		*ret = argument_location(convention->words);
		convention->words += passing.words;
	} else {
		*ret = argument_location(ARGUMENT_REGISTERS + convention->stack_words);
		convention->stack_words += passing.words;
#ifdef __aarch64__
		// Once a parameter has not fitted the registers, no later one uses them.
		if (passing.kind == PASSED_IN_WORDS)
			convention->words = ARGUMENT_REGISTERS;
#endif
	}
	return convention->is_certain;
}

static void describe_result(Dwarf_Die *function, struct prototype *prototype,
			    struct convention *convention)
{
	Dwarf_Die type;
	if (!dwarf_type_of(function, &type))
		return;
	struct passing passing = dwarf_passing(&type);
	prototype->result = passing.kind == PASSED_AS_FLOAT ? RESULT_FLOAT : RESULT_TYPED;
	prototype->result_type = (uintptr_t)type.addr;
	convention->is_certain &= passing.kind != PASSED_UNKNOWN;
#ifdef __x86_64__
	convention->words += passing.kind == PASSED_IN_MEMORY; /* the result's address */
#endif
}

/*
 * Returns whether the function follows the C calling convention. Go, Rust and a compiler's clones,
 * whose names have a dot, may pass parameters in any way.
 */
static bool keeps_convention(const struct elf_object *object, Dwarf_Die *function, uint64_t address)
{
	Dwarf_Die unit;
	Dwarf_Attribute attribute;
	Dwarf_Word convention = DW_CC_normal;
	dwarf_formudata(dwarf_attr_integrate(function, DW_AT_calling_convention, &attribute),
			&convention);
	int language = dwarf_diecu(function, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
	const struct symbol *symbol = symbol_table_at(&object->symbols, address);
	return convention == DW_CC_normal && language != DW_LANG_Go && language != DW_LANG_Rust &&
	       !(symbol && strchr(symbol->name, '.'));
}

/*
 * Returns whether the parameters' DWARF locations disagree with the calling convention. clang drops
 * and moves the parameters of a static function without marking the function.
 */
static bool contradicts_convention(Dwarf_Die *function, uint64_t address,
				   struct convention convention)
{
	Dwarf_Die child, type;
	bool is_static = !dwarf_hasattr_integrate(function, DW_AT_external);
	for (int more = dwarf_child(function, &child); more == 0;
	     more = dwarf_siblingof(&child, &child)) {
		struct parameter parameter;
		if (dwarf_tag(&child) != DW_TAG_formal_parameter || !dwarf_type_of(&child, &type))
			continue;
		int known = find_register(&child, address);
		if ((place_by_convention(&convention, dwarf_passing(&type), &parameter) &&
		     known >= 0 && known != parameter.dwarf_register) ||
		    (is_static && !dwarf_hasattr(&child, DW_AT_location)))
			return true;
	}
	return false;
}

static bool is_assembly(Dwarf_Die *function)
{
	Dwarf_Die unit;
	return dwarf_diecu(function, &unit, NULL, NULL) &&
	       dwarf_srclang(&unit) == DW_LANG_Mips_Assembler;
}

bool dwarf_function_prototype(struct elf_object *object, uint64_t address, struct prototype *ret)
{
	Dwarf_Die function, child, type;
	if (!object_function_entry(object, address, &function) || is_assembly(&function))
		return false;

	*ret = (struct prototype){ .types = debug_info_types(object_debug_info(object)) };
	struct convention convention = { .is_certain =
						 keeps_convention(object, &function, address) };
	describe_result(&function, ret, &convention);
	convention.is_certain &= !contradicts_convention(&function, address, convention);
	bool has_any = false;
	for (int more = dwarf_child(&function, &child); more == 0;
	     more = dwarf_siblingof(&child, &child)) {
		convention.is_certain &= dwarf_tag(&child) != DW_TAG_GNU_formal_parameter_pack;
		if (dwarf_tag(&child) != DW_TAG_formal_parameter || !dwarf_type_of(&child, &type))
			continue;
		// Go lists its results among the parameters.
		Dwarf_Attribute attribute;
		bool is_result = false;
		dwarf_formflag(dwarf_attr_integrate(&child, DW_AT_variable_parameter, &attribute),
			       &is_result);
		if (is_result && !ret->result) {
			ret->result = dwarf_passing(&type).kind == PASSED_AS_FLOAT ? RESULT_FLOAT :
										     RESULT_TYPED;
			ret->result_type = (uintptr_t)type.addr;
		}
		if (is_result)
			continue;

		has_any = true;
		struct parameter parameter;
		bool is_placed = place_by_convention(&convention, dwarf_passing(&type), &parameter);
		int known = find_register(&child, address);
		if (!is_placed && known < 0)
			continue;
		parameter.dwarf_register = is_placed ? parameter.dwarf_register : known;
		parameter.name =
			dwarf_formstring(dwarf_attr_integrate(&child, DW_AT_name, &attribute));
		parameter.type = (uintptr_t)type.addr;
		*array_push(ret->parameters, ret->count) = parameter;
	}
	return ret->count || !has_any || convention.is_certain;
}

static bool find_copied_parameter(Dwarf_Die *copy, const Dwarf_Die *original, Dwarf_Die *ret)
{
	for (int more = dwarf_child(copy, ret); more == 0; more = dwarf_siblingof(ret, ret))
		if (dwarf_tag(ret) == DW_TAG_formal_parameter &&
		    debug_info_origin(ret).addr == original->addr)
			return true;
	return false;
}

void dwarf_copy_prototype(struct elf_object *object, Dwarf_Die *copy, uint64_t address,
			  bool is_described, struct prototype *ret)
{
	Dwarf_Die origin = debug_info_origin(copy), child, type, copied;
	*ret = (struct prototype){ .types = debug_info_types(object_debug_info(object)) };
	struct convention convention = { .is_certain = true };
	describe_result(&origin, ret, &convention);
	for (int more = dwarf_child(&origin, &child); more == 0;
	     more = dwarf_siblingof(&child, &child)) {
		Dwarf_Attribute attribute;
		bool is_result = false;
		dwarf_formflag(dwarf_attr(&child, DW_AT_variable_parameter, &attribute),
			       &is_result);
		if (dwarf_tag(&child) != DW_TAG_formal_parameter || is_result ||
		    !dwarf_type_of(&child, &type))
			continue;
		struct passing passing = dwarf_passing(&type);
		unsigned word = convention.words;
		struct parameter passed;
		bool has_register = place_by_convention(&convention, passing, &passed) &&
				    passed.dwarf_register >= 0;
		if (passing.kind == PASSED_AS_FLOAT)
			continue;
		struct parameter *parameter = array_push(ret->parameters, ret->count);
		*parameter = (struct parameter){
			dwarf_formstring(dwarf_attr_integrate(&child, DW_AT_name, &attribute)),
			(uintptr_t)type.addr,
			.form = PARAMETER_UNAVAILABLE,
			.argument = has_register ? word + 1 : 0,
		};
		if (is_described && find_copied_parameter(copy, &child, &copied))
			parameter_locate(object, &copied, address, parameter);
	}
}
