/* A function's parameters and their types, whether DWARF or BTF describes them. */
#pragma once

#include "event/type.h"

struct c_member {
	uint64_t type;
	uint32_t offset;
	uint8_t bit_offset; /* from there */
	uint8_t bit_size;   /* or 0 */
};

/* A type is a number that only these can make sense of. */
struct c_types {
	bool (*is_pointer)(const struct c_types *types, uint64_t type);
	/* Of a structure, or of the one that a pointer leads to. */
	bool (*find_member)(const struct c_types *types, uint64_t type, struct word name,
			    struct c_member *ret);
	/* As types_describe(). An array also gives its size, and all else 0. */
	bool (*describe)(const struct c_types *types, uint64_t type, struct field *field,
			 uint32_t *ret_size);
};

/* How a parameter is found. All but the first are for a function's clones and inlined copies. */
enum parameter_form {
	PARAMETER_PASSED,      /* in its register, or else at stack_offset */
	PARAMETER_IN_REGISTER, /* its value is the register plus the offset */
	PARAMETER_IN_MEMORY,   /* its address is the register plus the offset */
	PARAMETER_CONSTANT,    /* its value is the offset */
	PARAMETER_ADDRESS,     /* its value is that of the file's address in the offset */
	PARAMETER_GONE,
};

/* Where it is at the function's first instruction. */
struct parameter {
	const char *name;
	uint64_t type;
	int dwarf_register; /* or -1 */
	int stack_offset;   /* from the stack pointer, if it is in no register */
	enum parameter_form form;
	int64_t offset;
	uint8_t argument; /* in a copy, the N of the argN that a real call passes it as; or 0 */
};

enum result_kind { RESULT_UNKNOWN, RESULT_TYPED, RESULT_ELSEWHERE };

/* It leaves out the parameters that cannot be read, such as floats. All zeros says nothing. */
struct prototype {
	const struct c_types *types;
	struct parameter *parameters;
	size_t count;
	enum result_kind result;
	uint64_t result_type;
};

/* The calling convention. Registers have DWARF's numbers. */
#ifdef __x86_64__
enum { ARGUMENT_REGISTERS = 6, GENERAL_REGISTERS = 16, FIRST_STACK_ARGUMENT = 8 };
enum { BASE_REGISTERS = GENERAL_REGISTERS };
static const int argument_registers[ARGUMENT_REGISTERS] = { 5, 4, 1, 2, 8, 9 };
static const int go_argument_registers[ARGUMENT_REGISTERS] = { 0, 3, 2, 5, 4, 8 };
#else
enum { ARGUMENT_REGISTERS = 8, GENERAL_REGISTERS = 31, FIRST_STACK_ARGUMENT = 0 };
enum { BASE_REGISTERS = GENERAL_REGISTERS + 1 }; /* with the stack pointer */
static const int argument_registers[ARGUMENT_REGISTERS] = { 0, 1, 2, 3, 4, 5, 6, 7 };
#define go_argument_registers argument_registers
#endif

/* The place of the nth word that is passed. */
static inline struct parameter parameter_place(unsigned nth)
{
	if (nth < ARGUMENT_REGISTERS)
		return (struct parameter){ .dwarf_register = argument_registers[nth] };
	return (struct parameter){ .dwarf_register = -1,
				   .stack_offset = FIRST_STACK_ARGUMENT +
						   8 * (int)(nth - ARGUMENT_REGISTERS) };
}
