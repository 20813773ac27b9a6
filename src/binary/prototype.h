/*
 * Describes a function's parameters and result, and where a probe finds them, in a form that does
 * not depend on whether DWARF or BTF supplied the description.
 */
#pragma once

#include "event/type.h"

/* A member of a C structure, and its position there. */
struct c_member {
	uint64_t type;
	uint32_t offset;    /* the member's offset in the structure, in bytes */
	uint8_t bit_offset; /* the bit at which a bit field begins in the byte at `offset` */
	uint8_t bit_size;   /* the number of bits in a bit field, or 0 for any other member */
};

/*
 * The operations on the C types of one program, or of the kernel. A type is an opaque number that
 * only these operations can interpret.
 */
struct c_types {
	bool (*is_pointer)(const struct c_types *types, uint64_t type);
	/* Finds the member `name` of `type`, which is a structure or a pointer to one. */
	bool (*find_member)(const struct c_types *types, uint64_t type, struct substring name,
			    struct c_member *ret);
	/*
	 * Sets the type and labels of `field` to represent `type`, and returns false if no field
	 * can. `*ret_size` is set to an array's size in bytes, and to 0 for any other type.
	 */
	bool (*describe)(const struct c_types *types, uint64_t type, struct field *field,
			 uint32_t *ret_size);
};

/*
 * Where a parameter's value is, in terms of the members of struct parameter. An ordinary function's
 * parameters are all PARAMETER_PASSED. The other forms occur in a compiler's clones and inlined
 * copies of a function.
 */
enum parameter_form {
	/* The value is in `dwarf_register` or, if that is -1, at `stack_offset`. */
	PARAMETER_PASSED,
	PARAMETER_IN_REGISTER, /* the value is the register plus `offset` */
	PARAMETER_IN_MEMORY,   /* the value is in memory, at the register plus `offset` */
	PARAMETER_CONSTANT,    /* the value is `offset` itself */
	PARAMETER_ADDRESS,     /* the value is where the file's address `offset` is loaded */
	PARAMETER_UNAVAILABLE, /* the value is optimised out, or cannot be read */
};

/* One parameter, and where its value is at the first instruction of the function or of its copy. */
struct parameter {
	const char *name;
	uint64_t type;
	int dwarf_register; /* the register's DWARF number, or -1 */
	/* The value's offset in bytes from the stack pointer, if it is in no register. */
	int stack_offset;
	enum parameter_form form;
	/*
	 * According to `form`: what to add to the register, the constant value itself, or an
	 * address in the file.
	 */
	int64_t offset;
	/*
	 * In a clone or an inlined copy, N if a call of the original function would pass the
	 * parameter as argN; otherwise 0.
	 */
	uint8_t argument;
};

/*
 * What is known of a function's result: nothing, as also for void; that it has `result_type`; or
 * that it has that type and is a float, in a register that only patched code can read.
 */
enum result_kind { RESULT_UNKNOWN, RESULT_TYPED, RESULT_FLOAT };

/*
 * A function's parameters and result. Parameters that can never be read are left
 * out. A zeroed prototype means that nothing is known about the function.
 */
struct prototype {
	const struct c_types *types; /* interprets the types of the parameters and the result */
	struct parameter *parameters;
	size_t count;
	enum result_kind result;
	uint64_t result_type;
};

/*
 * The calling convention, with registers by their DWARF numbers. FIRST_STACK_ARGUMENT is the offset
 * in bytes of the first argument on the stack, from the stack pointer at a function's entry.
 * BASE_REGISTERS counts the registers that a parameter's location may be relative to.
 */
#ifdef __x86_64__
enum { ARGUMENT_REGISTERS = 6, GENERAL_REGISTERS = 16, FIRST_STACK_ARGUMENT = 8 };
enum { BASE_REGISTERS = GENERAL_REGISTERS, FIRST_VECTOR_REGISTER = 17, VECTOR_REGISTERS = 16 };
static const int argument_registers[ARGUMENT_REGISTERS] = { 5, 4, 1, 2, 8, 9 };
static const int go_argument_registers[ARGUMENT_REGISTERS] = { 0, 3, 2, 5, 4, 8 };
#else
enum { ARGUMENT_REGISTERS = 8, GENERAL_REGISTERS = 31, FIRST_STACK_ARGUMENT = 0 };
enum { BASE_REGISTERS = GENERAL_REGISTERS + 1 }; /* the stack pointer is the extra one */
enum { FIRST_VECTOR_REGISTER = 64, VECTOR_REGISTERS = 32 };
static const int argument_registers[ARGUMENT_REGISTERS] = { 0, 1, 2, 3, 4, 5, 6, 7 };
#define go_argument_registers argument_registers
#endif

/*
 * Returns the register or stack slot of the `nth` integer word of a call's arguments, counted from
 * 0.
 */
static inline struct parameter argument_location(unsigned nth)
{
	if (nth < ARGUMENT_REGISTERS)
		return (struct parameter){ .dwarf_register = argument_registers[nth] };
	return (struct parameter){ .dwarf_register = -1,
				   .stack_offset = FIRST_STACK_ARGUMENT +
						   8 * (int)(nth - ARGUMENT_REGISTERS) };
}
