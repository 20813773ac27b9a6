/*
 * Decodes x86-64 instructions as far as moving them requires: their length, where they lead, and
 * which of their fields depend on their address. Patching has to decode every instruction of a
 * file, which Capstone does some thirty times more slowly, and without knowing the newer ones.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum x86_flow {
	X86_NEXT,
	X86_CALL,
	X86_BRANCH, /* a conditional jump */
	/* The following instruction does not run after these. */
	X86_JUMP,
	X86_RETURN,
	X86_STOP, /* a trap such as ud2, or a far jump or return */
};

/* What an instruction does to the register `destination`, as far as finding jump tables needs. */
enum x86_effect {
	X86_EFFECT_UNKNOWN,
	X86_EFFECT_CONSTANT, /* it loads `immediate` */
	X86_EFFECT_COPY,     /* it copies the register `source` */
	X86_EFFECT_LOAD,     /* it sets the register in some other way that is no sum */
	X86_EFFECT_SUM,	     /* it adds or subtracts */
};

enum { X86_INSTRUCTION_MAX = 15, X86_RAX = 0, X86_RSP = 4, X86_RDI = 7, X86_REGISTERS = 16 };

struct x86_instruction {
	/* The address that a direct jump or call leads to, or that a %rip-relative operand names.
	 */
	uint64_t target;
	uint64_t immediate; /* an immediate operand of at least 32 bits, or 0 */
	/* The address of the table in "jmp *TABLE(,%REGISTER,8)", or 0. */
	uint32_t absolute_table;
	uint8_t length;
	uint8_t flow;
	uint8_t field_at; /* the offset of the field from which `target` is computed, or 0 */
	uint8_t modrm_at; /* the offset of the ModR/M byte, or 0 */
	uint8_t condition;
	uint8_t effect;
	uint8_t destination;
	int8_t source;	  /* also the register of "jmp *%REGISTER"; otherwise -1 */
	bool is_indirect; /* a jump or call through a register or memory */
	bool is_lea;
	bool is_padding; /* a no-op or int3 */
	bool is_syscall;
	bool is_endbr;
	bool is_fixed;	  /* it would behave differently at another address, whatever is adjusted */
	bool may_use_rsp; /* it has %rsp as an operand or a base, or it pushes or pops */
};

/*
 * Decodes the instruction in the `size` bytes at `bytes`, whose address is `address`. Returns false
 * if it is invalid or unknown, or does not end within them.
 */
bool x86_decode(const uint8_t *bytes, size_t size, uint64_t address, struct x86_instruction *ret);

static inline bool x86_falls_through(const struct x86_instruction *instruction)
{
	return instruction->flow < X86_JUMP;
}

static inline bool x86_jumps_directly(const struct x86_instruction *instruction)
{
	return (instruction->flow == X86_JUMP || instruction->flow == X86_BRANCH) &&
	       !instruction->is_indirect;
}
