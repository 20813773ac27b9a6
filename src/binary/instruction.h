/*
 * Decodes single machine instructions of the host's architecture, as far as placing probes
 * requires: their length, their effect on the flow of control, and whether the kernel can probe
 * them.
 */
#pragma once

/* Capstone 5 and later have an enum bpf_insn, which clashes with the kernel's struct. */
#define bpf_insn capstone_bpf_insn
#include <capstone/capstone.h>
#undef bpf_insn

#include "binary/elf_object.h"

/*
 * Where control goes after an instruction. FLOW_JUMP is unconditional, FLOW_BRANCH is conditional,
 * and FLOW_TABLE is an indirect jump within the function, as for a switch statement.
 */
enum flow { FLOW_NEXT, FLOW_RETURN, FLOW_CALL, FLOW_JUMP, FLOW_BRANCH, FLOW_TABLE };

/*
 * The `condition` of an instruction that is not a conditional branch, or whose condition weft
 * cannot evaluate.
 */
enum { BRANCH_NO_CONDITION = 16 };

/* What code_decode() finds out about one instruction. */
struct code_instruction {
	uint64_t address;
	uint64_t next; /* the address of the following instruction */
	enum flow flow;
	uint64_t target;   /* where a direct call or jump leads; otherwise 0 */
	uint64_t got_slot; /* the fixed address that an indirect target is loaded from, or 0 */
	/*
	 * The instruction may use the return address, switch stacks or enter the kernel, so a
	 * uretprobe on its function is not safe. This is always set on arm64, where the uses of the
	 * link register are not followed.
	 */
	bool may_disturb_return;
	bool tests_go_stack; /* the instruction is Go's check for enough stack space */
	bool is_vector;	     /* the instruction is a vector one that the kernel cannot probe */
	bool is_nop;
	uint32_t condition; /* for a branch, x86's condition code or the whole arm64 instruction */
};

/* Decodes the instructions of one object. It remembers recent ones, to recognise jump tables. */
struct code_decoder {
	const struct elf_object *object;
	csh handle;
	cs_insn *instruction;
	uint64_t next_address; /* the end of the last instruction that was decoded */
	/* The number of instructions decoded since the last load from a jump table. */
	unsigned since_table_load;
	/* The registers that hold a jump table's address, the offset from it, and their sum. */
	unsigned table_base, table_offset, table_target;
};

void code_decoder_init(struct code_decoder *decoder, const struct elf_object *object);
void code_decoder_destroy(struct code_decoder *decoder);

/*
 * Decodes the instruction at `address`. Returns false if it is unknown, or if it extends past
 * `end`. Jump tables are recognised only if consecutive instructions are decoded in order.
 */
bool code_decode(struct code_decoder *decoder, uint64_t address, uint64_t end,
		 struct code_instruction *ret);

/*
 * Returns whether the unwinding table shows that a function has set up its frame at `address`, so
 * that the return address is not at the top of the stack. This is only known on x86-64.
 */
bool code_has_frame(const struct elf_object *object, uint64_t address);

/*
 * Returns whether the kernel can correctly execute the instruction at `address` when a uprobe has
 * replaced it, which it does by emulating it or by single-stepping a copy.
 */
bool code_is_steppable(const struct elf_object *object, uint64_t address);
