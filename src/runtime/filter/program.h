/*
 * An expression bound to an event type: instructions that only jump forwards. Running off the end
 * rejects the event. libweft shares the evaluator, which allocates nothing.
 */
#pragma once

#include <stdbool.h>

#include "runtime/filter/syntax_tree.h"

/*
 * A program reads two arrays of words. A number is one word, widened as its type asks, with a float
 * as its bits. A string is its address. The other shapes are an address and a count.
 */
enum bank { BANK_FIELDS, BANK_EXTRAS, BANKS };

enum kind { KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT };

/*
 * r is the instruction's register, and w its word. Those marked "?" jump if there is no result. In
 * the kernel, so do DO_LOAD and DO_TEXT of a field that may fail.
 */
enum opcode {
	DO_RANGE, /* jump if (w - constant <= span) == detail */
	DO_JUMP,
	DO_COMPARE, /* jump if r[0] and r[1], of kinds detail and size, stand in an order in
		       constant */
	DO_MATCH,   /* the same for the texts r[0..1] and r[2..3]; with detail, the second is a
		       pattern */
	DO_CONSTANT,
	DO_LOAD,
	DO_ELEMENT,  /* ? element r of the array w, of size bytes, and signed with detail */
	DO_TEXT,     /* the address and length of w, which is counted with detail */
	DO_LITERAL,  /* the same of the constant bytes that take the place of the next instructions
		      */
	DO_WIDEN,    /* from a 32-bit float */
	DO_TO_FLOAT, /* from the kind in detail */
	DO_OPERATE,  /* ? r[0] and r[1] by the expr_op in size, as the kind in detail */
	DO_CARRY,    /* stores r as a carried result or, without detail, that there is none */
	DO_CARRIED,  /* ? loads a carried result */
};

/*
 * A carried result is computed at a pair's entry, for the filter at its exit. span is its number.
 * libweft packs the results as bits: at the position in constant is a bit that says whether the
 * result is available, and size bits of value follow. w is the address of those bits.
 */

enum { JUMP_ACCEPT = UINT16_MAX, REGISTERS = EXPR_DEPTH_MAX + 4 };

struct instruction {
	uint8_t opcode;
	uint8_t reg;
	uint8_t detail;
	uint8_t size;
	uint16_t jump;
	uint16_t word; /* times BANKS, plus the bank */
	uint64_t constant;
	uint64_t span;
};

struct program {
	struct instruction *code;
	uint32_t length;
	uint16_t reads_extras; /* bools, but leaving no padding */
	uint16_t reads_varlen;
};

bool program_run_from(const struct program *program, uint32_t at, const uint64_t *fields,
		      const uint64_t *extras);

/* The number that binder_bind_value()'s program gives. False if it is unavailable. */
bool program_compute_general(const struct program *program, const uint64_t *fields,
			     const uint64_t *extras, uint64_t *ret);

static inline bool program_compute(const struct program *program, const uint64_t *fields,
				   const uint64_t *extras, uint64_t *ret)
{
	// Most are a field alone.
	const struct instruction *first = program->code;
	if (program->length != 2 || first->opcode != DO_LOAD)
		return program_compute_general(program, fields, extras, ret);
	*ret = (first->word % BANKS == BANK_FIELDS ? fields : extras)[first->word / BANKS];
	return true;
}

static inline bool program_accepts_all(const struct program *program)
{
	return program->length && program->code->opcode == DO_JUMP &&
	       program->code->jump == JUMP_ACCEPT;
}

static inline bool program_is_conditional(const struct program *program)
{
	return program->length && !program_accepts_all(program);
}

/* In a pattern * stands for any text, and a backslash escapes. */
bool text_matches(const char *text, size_t length, const char *pattern, size_t pattern_length);

static inline bool range_jumps(const struct instruction *instruction, uint64_t word)
{
	return (word - instruction->constant <= instruction->span) == instruction->detail;
}

/* Most filters only compare fields with constants, which is done here without a call. */
static inline bool program_run(const struct program *program, const uint64_t *fields,
			       const uint64_t *extras)
{
	uint32_t at = 0;
	while (at < program->length) {
		const struct instruction *next = &program->code[at];
		if (next->opcode != DO_RANGE || next->word % BANKS != BANK_FIELDS)
			return program_run_from(program, at, fields, extras);
		at = range_jumps(next, fields[next->word / BANKS]) ? next->jump : at + 1;
	}
	return at == JUMP_ACCEPT;
}
