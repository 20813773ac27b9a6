#include "kernel/sources/probe/branches.h"

#include "kernel/attach/registers.h"

#ifdef __x86_64__

/*
 * Tests x86's flags. LESS_THAN is a made-up flag for SIGN != OVERFLOW. Each odd condition is the
 * opposite of the one before it.
 */
void emit_unless_taken(struct assembly *code, uint32_t condition, label target)
{
	enum {
		CARRY = 1,
		PARITY = 4,
		ZERO = 0x40,
		SIGN = 0x80,
		OVERFLOW = 0x800,
		LESS_THAN = 0x1000
	};
	static const int tests[] = { OVERFLOW, CARRY,  ZERO,	  CARRY | ZERO,
				     SIGN,     PARITY, LESS_THAN, LESS_THAN | ZERO };
	asm_load(code, 8, R0, BASE, register_find((struct substring){ "flags", strlen("flags") }));
	asm_op(code, BPF_AND, R0, LESS_THAN - 1);
	asm_move(code, R1, R0);
	asm_op(code, BPF_LSH, R1, 4);
	asm_op(code, BPF_XOR, R1, R0);
	asm_op(code, BPF_AND, R1, OVERFLOW);
	asm_op(code, BPF_LSH, R1, 1);
	asm_op(code, BPF_OR, R0, R1);
	asm_op(code, BPF_AND, R0, tests[condition / 2]);
	asm_if(code, R0, condition % 2 ? BPF_JNE : BPF_JEQ, 0, target);
}

#else

/*
 * Returns a bit for each of the 16 values of the flags NZCV that pass the condition. Each odd
 * condition is the opposite of the one before it.
 */
static unsigned flags_that_pass(unsigned condition)
{
	enum { N = 0xff00, Z = 0xf0f0, C = 0xcccc, V = 0xaaaa, ALWAYS = 14 };
	static const int tests[] = { Z, C, N, V, C & ~Z, ~(N ^ V), ~(N ^ V) & ~Z, ~0 };
	return (tests[condition / 2] ^ (condition % 2 && condition < ALWAYS ? ~0 : 0)) & 0xffff;
}

void emit_unless_taken(struct assembly *code, uint32_t condition, label target)
{
	enum { ON_FLAGS = 1 << 30, ON_A_BIT = 1 << 25, IF_SET = 1 << 24, ZERO_REGISTER = 31 };
	if (condition & ON_FLAGS) {
		asm_load(code, 4, R1, BASE,
			 register_find((struct substring){ "pstate", strlen("pstate") }));
		asm_op(code, BPF_RSH, R1, 28);
		asm_move(code, R0, flags_that_pass(condition & 15));
		asm_op(code, BPF_RSH, R0, R1);
		asm_op(code, BPF_AND, R0, 1);
		asm_if(code, R0, BPF_JEQ, 0, target);
		return;
	}
	unsigned number = condition & 31, is_wide = condition >> 31;
	if (number == ZERO_REGISTER)
		asm_move(code, R0, 0);
	else
		asm_load(code, is_wide ? 8 : 4, R0, BASE, named_registers[number].offset);
	if (condition & ON_A_BIT) {
		asm_op(code, BPF_RSH, R0, is_wide << 5 | (condition >> 19 & 31));
		asm_op(code, BPF_AND, R0, 1);
	}
	asm_if(code, R0, condition & IF_SET ? BPF_JEQ : BPF_JNE, 0, target);
}

#endif
