/* What one machine instruction does to the flow of control, on this architecture. */
#pragma once

/* Capstone 5 and later have an enum bpf_insn, which clashes with the kernel's struct. */
#define bpf_insn capstone_bpf_insn
#include <capstone/capstone.h>
#undef bpf_insn

#include "binary/elf_object.h"

enum flow { FLOW_NEXT, FLOW_RETURN, FLOW_CALL, FLOW_JUMP, FLOW_BRANCH, FLOW_TABLE };

enum { CONDITION_NONE = 16 };

struct code_instruction {
	uint64_t address;
	uint64_t next;
	enum flow flow;
	uint64_t target;	 /* or 0 if it is indirect */
	uint64_t got_slot;	 /* that an indirect target is loaded from, or 0 */
	bool may_disturb_return; /* with the return address, the stack pointer, or the kernel */
	bool tests_go_stack;
	bool is_vector;
	bool is_nop;
	uint32_t condition; /* of a branch: x86's number for it, or arm64's whole instruction */
};

struct code_decoder {
	const struct object *object;
	csh handle;
	cs_insn *instruction;
	uint64_t next_address;				 /* after the latest */
	unsigned since_table_load;			 /* instructions */
	unsigned table_base, table_offset, table_target; /* registers */
};

void code_decoder_init(struct code_decoder *decoder, const struct object *object);
void code_decoder_destroy(struct code_decoder *decoder);

/* Instructions should be asked for in order. False if there is none that is known. */
bool code_decode(struct code_decoder *decoder, uint64_t address, uint64_t end,
		 struct code_instruction *ret);

/* Whether the kernel can step over it. */
bool code_is_steppable(const struct object *object, uint64_t address);
