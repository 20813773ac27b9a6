/* How to get from a frame to its caller's, worked out once for each address. Registers have DWARF's
 * numbers. */
#pragma once

#include "binary/elf_object.h"

#ifdef __x86_64__
enum {
	FRAME_FP = 6,
	FRAME_SP = 7,
	FRAME_RETURN_COLUMN = 16,
	FRAME_COLUMNS = 17,
	PUSHED_BY_CALL = 8
};
#define PRESERVED_COLUMNS UINT64_C(0xf048)
#else
enum {
	FRAME_FP = 29,
	FRAME_SP = 31,
	FRAME_RETURN_COLUMN = 30,
	FRAME_COLUMNS = 32,
	PUSHED_BY_CALL = 0
};
#define PRESERVED_COLUMNS UINT64_C(0x7ff80000)
#endif

enum frame_kind {
	FRAME_IS_UNKNOWN,
	FRAME_IS_IMPLAUSIBLE, /* as a return address: no call precedes it */
	FRAME_IS_OUTERMOST,
	FRAME_HAS_POINTER, /* there is no CFI, but the function sets up a frame pointer */
	FRAME_HAS_CFI,
	FRAME_IS_SIGNAL, /* described too, and its caller was interrupted */
};

enum { EXPRESSION_STEPS_MAX = 12 };

struct expression_step {
	uint8_t atom;
	uint8_t column;
	int32_t number;
};

/* With no steps, it is the offset alone: from a register for the frame's address, and otherwise
 * from that. */
struct frame_value {
	uint8_t column;
	uint8_t step_count;
	int32_t offset;
	const struct expression_step *steps;
};

struct frame_rule {
	enum frame_kind kind;
	unsigned saved_count;
	/* If no place has steps and the return address is saved: how far below the frame's address
	 * the places reach, and their columns. Otherwise 0. */
	uint32_t fast_depth, fast_columns;
	struct frame_value cfa;
	struct frame_value saved[]; /* then come the steps */
};

/* It is the object's. A return address belongs to the call before it. */
const struct frame_rule *frame_rule_find(struct object *object, uint64_t address,
					 bool is_return_address);
