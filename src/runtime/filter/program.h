/*
 * A filter program is an expression that has been compiled for one event type (bind.h). This header
 * defines its instructions and their interpreter, which libweft and the trace readers share.
 * bpf/filter.c translates the same instructions to eBPF.
 *
 * Instructions only jump forwards, so every program ends. A jump to JUMP_ACCEPT accepts the event,
 * and running off the end rejects it. The interpreter allocates nothing.
 */
#pragma once

#include <stdbool.h>

#include "runtime/filter/syntax_tree.h"

/*
 * A program's input is two arrays of 64-bit words, called banks: the event's fields, and the extras
 * (extras.h). An integer takes one word, extended according to its sign, and a float takes one word
 * with its bits. A string takes a word with its address. Any other field takes two words: an
 * address and a count.
 */
enum bank { BANK_FIELDS, BANK_EXTRAS, BANKS };

/* How an instruction interprets the 64 bits of a register. A float is a double. */
enum register_kind { KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT };

/*
 * The instruction set. Below, r[0] is the register that an instruction's `reg` selects, r[1] to
 * r[3] are the registers after it, and w is the input word that its `word` selects. To jump is to
 * go on at the instruction whose index is `jump`.
 */
enum opcode {
	/*
	 * Tests an integer against a range of constants: w is inside if w - `constant` <=
	 * `constant2`, as unsigned numbers. If `detail` is 1 it jumps when w is inside, and if
	 * `detail` is 0 when w is outside.
	 */
	OP_TEST_RANGE,
	/* Always jumps. */
	OP_JUMP,
	/*
	 * Compares r[0], of the register kind in `detail`, with r[1], of the kind in `size`. Jumps
	 * if the outcome is in `constant`, a set of enum ordering.
	 */
	OP_COMPARE_NUMBERS,
	/*
	 * Compares the text whose address and length are r[0] and r[1] with the text in r[2] and
	 * r[3]. Jumps if the outcome is in `constant`, a set of enum ordering. If `detail` is set,
	 * the second text is a literal, so a backslash in it escapes the next character and, in a
	 * test for equality, * is a wildcard.
	 */
	OP_COMPARE_TEXT,
	/* Sets r[0] to `constant`. */
	OP_LOAD_CONSTANT,
	/* Sets r[0] to w. It jumps if the field cannot be read. */
	OP_LOAD_NUMBER,
	/*
	 * Replaces the index in r[0] with that element of the array w. An element has `size` bytes,
	 * and is signed if `detail` is set. Jumps if the array has no such element.
	 */
	OP_LOAD_ELEMENT,
	/*
	 * Sets r[0] and r[1] to the address and length of the text w. The text is counted if
	 * `detail` is set, and otherwise ends at a NUL. It jumps if the field cannot be read.
	 */
	OP_LOAD_TEXT,
	/*
	 * Sets r[0] and r[1] to the address and length of a literal of `constant` bytes. The
	 * literal is stored in the program after this instruction, which always jumps over it.
	 */
	OP_LOAD_LITERAL,
	/* Converts r[0] from a 32-bit float to a double. */
	OP_WIDEN_FLOAT,
	/* Converts r[0] to a double, from an integer of the register kind in `detail`. */
	OP_TO_FLOAT,
	/*
	 * Sets r[0] to r[0] OP r[1], where OP is the enum expr_op in `size`, and `detail` is the
	 * register kind. Jumps if there is no result, as after a division by 0 or a shift by 64 or
	 * more.
	 */
	OP_ARITHMETIC,
	/* Stores r[0] as a carried result. If `detail` is 0, marks the result unavailable. */
	OP_STORE_CARRIED,
	/* Sets r[0] to a carried result. Jumps if the result is unavailable. */
	OP_LOAD_CARRIED,
};

/*
 * A carried result is a part of a filter that is computed at a pair's entry, and used by the rest
 * of the filter at the exit (bind.h). In OP_STORE_CARRIED and OP_LOAD_CARRIED, `constant2` is the
 * result's index. libweft packs the results as bits, at the address w: the bit at position
 * `constant` says whether the result is available, and `size` bits of value follow it.
 */

enum { JUMP_ACCEPT = UINT16_MAX, REGISTERS = EXPR_DEPTH_MAX + 4 };

/* enum opcode says what `detail`, `size` and the constants mean to each instruction. */
struct filter_instruction {
	uint8_t opcode;
	uint8_t reg;
	uint8_t detail;
	uint8_t size;
	uint16_t jump;
	uint16_t word; /* the input word's index times BANKS, plus its bank */
	uint64_t constant;
	uint64_t constant2;
};

struct filter_program {
	struct filter_instruction *code;
	uint32_t length; /* the number of instructions in `code` */
	/*
	 * Whether the program reads any extra, and whether it reads any field that is not a number.
	 * These two flags are wider than bool so that the struct has no padding.
	 */
	uint16_t reads_extras;
	uint16_t reads_varlen;
};

/* Runs a program from the instruction `at`. Returns whether the program accepts the event. */
bool program_run_from(const struct filter_program *program, uint32_t at, const uint64_t *fields,
		      const uint64_t *extras);

/*
 * In a program that has two words for each field, returns the index of the field that an
 * instruction reads, or -1.
 */
static inline int instruction_field(const struct filter_instruction *instruction)
{
	unsigned opcode = instruction->opcode;
	bool reads = opcode == OP_TEST_RANGE ||
		     (opcode >= OP_LOAD_NUMBER && opcode <= OP_LOAD_TEXT);
	return reads && instruction->word % BANKS == BANK_FIELDS ? instruction->word / BANKS / 2 :
								   -1;
}

/*
 * Runs such a program when the fields in the set `unread` could not be read, which makes the
 * instructions that read them jump. Sets `*lacked_field` if any did.
 */
bool program_run_partial(const struct filter_program *program, const uint64_t *fields,
			 uint64_t unread, const uint64_t *extras, bool *lacked_field);

/* The slow path of program_compute(). Call program_compute() instead of this function. */
bool program_compute_general(const struct filter_program *program, const uint64_t *fields,
			     const uint64_t *extras, uint64_t *ret);

/*
 * Runs a program that binder_bind_value() made, and stores the number that it computes in `ret`.
 * Returns false if that number is unavailable for this event.
 */
static inline bool program_compute(const struct filter_program *program, const uint64_t *fields,
				   const uint64_t *extras, uint64_t *ret)
{
	// Most programs only load one field.
	const struct filter_instruction *first = program->code;
	if (program->length != 2 || first->opcode != OP_LOAD_NUMBER)
		return program_compute_general(program, fields, extras, ret);
	*ret = (first->word % BANKS == BANK_FIELDS ? fields : extras)[first->word / BANKS];
	return true;
}

static inline bool program_accepts_all(const struct filter_program *program)
{
	return program->length && program->code->opcode == OP_JUMP &&
	       program->code->jump == JUMP_ACCEPT;
}

/* Returns whether the program has a test to run: it is not empty, and does not accept at once. */
static inline bool program_is_conditional(const struct filter_program *program)
{
	return program->length && !program_accepts_all(program);
}

/*
 * Returns whether `pattern` matches all of `text`. In the pattern, * stands for any text, and a
 * backslash makes the next character literal.
 */
bool text_matches(const char *text, size_t length, const char *pattern, size_t pattern_length);

/* Returns whether an OP_TEST_RANGE instruction jumps for the input `word`. */
static inline bool range_jumps(const struct filter_instruction *instruction, uint64_t word)
{
	return (word - instruction->constant <= instruction->constant2) == instruction->detail;
}

/*
 * Returns whether the program accepts the event whose words are in `fields` and `extras`. Most
 * filters only compare fields with constants, which is done here without a call.
 */
static inline bool program_run(const struct filter_program *program, const uint64_t *fields,
			       const uint64_t *extras)
{
	uint32_t at = 0;
	while (at < program->length) {
		const struct filter_instruction *next = &program->code[at];
		if (next->opcode != OP_TEST_RANGE || next->word % BANKS != BANK_FIELDS)
			return program_run_from(program, at, fields, extras);
		at = range_jumps(next, fields[next->word / BANKS]) ? next->jump : at + 1;
	}
	return at == JUMP_ACCEPT;
}
