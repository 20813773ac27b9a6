/*
 * Reduces an object's call frame information (CFI) to one rule for each address, which says how to
 * get from a frame to its caller's. Each rule is worked out once, and cached. As in DWARF, a
 * "column" is a register's number, and the CFA is the canonical frame address: the stack pointer
 * before the call.
 */
#pragma once

#include "binary/elf_object.h"

/*
 * The columns of the frame pointer, the stack pointer and the return address, and the number of
 * columns. PUSHED_BY_CALL is the bytes that a call pushes. PRESERVED_COLUMNS has a bit for each
 * register that keeps its value unless a rule says where it was saved.
 */
#ifdef __x86_64__
enum { COLUMN_FP = 6, COLUMN_SP = 7, COLUMN_RETURN = 16, COLUMN_COUNT = 17, PUSHED_BY_CALL = 8 };
#define PRESERVED_COLUMNS UINT64_C(0xf048)
#else
enum { COLUMN_FP = 29, COLUMN_SP = 31, COLUMN_RETURN = 30, COLUMN_COUNT = 32, PUSHED_BY_CALL = 0 };
#define PRESERVED_COLUMNS UINT64_C(0x7ff80000)
#endif

/* What is known about the frame of the code at an address. */
enum frame_kind {
	FRAME_IS_UNKNOWN,     /* nothing says how to unwind the frame */
	FRAME_IS_IMPLAUSIBLE, /* the address cannot be a return address, as no call precedes it */
	FRAME_IS_OUTERMOST,   /* the stack ends here */
	FRAME_HAS_POINTER,    /* there is no CFI, but the function sets up a frame pointer */
	FRAME_HAS_CFI,
	FRAME_IS_SIGNAL, /* a signal's trampoline, with CFI; its caller was interrupted */
};

enum { EXPRESSION_STEPS_MAX = 12 };

/* One operation of a DWARF expression: its DW_OP_ code, and its register and constant operands. */
struct expression_step {
	uint8_t atom;
	uint8_t column;
	int32_t number;
};

/*
 * How to find the CFA, or the saved register `column`. If there are `steps`, they are a DWARF
 * expression for it. Otherwise the CFA is the register `column` plus `offset`, and a saved register
 * is in memory at the CFA plus `offset`.
 */
struct frame_value {
	uint8_t column;
	uint8_t step_count;
	int32_t offset;
	const struct expression_step *steps;
};

/* How to unwind one frame: how to compute its CFA, and where it saved its caller's registers. */
struct frame_rule {
	enum frame_kind kind;
	unsigned saved_count;
	/*
	 * For the unwinder's fast path: how many bytes below the CFA the saved registers reach, and
	 * a bit for each of their columns. Both are 0 unless the rule has only plain offsets and
	 * saves the return address.
	 */
	uint32_t fast_depth, fast_columns;
	struct frame_value cfa;
	struct frame_value saved[]; /* the steps of all the expressions follow this array */
};

/*
 * Returns the rule for the code at `address`. The rule is never NULL, and `object` owns it. If
 * `is_return_address`, the rule is that of the call instruction before `address`.
 */
const struct frame_rule *frame_rule_find(struct elf_object *object, uint64_t address,
					 bool is_return_address);
