#include "runtime/filter/program.h"

#include <string.h>

#include "runtime/event/float_environment.h"

union number {
	uint64_t bits;
	int64_t integer;
	double real;
	float narrow;
	const char *text;
};

#define ORDER_OF(a, b) ((a) < (b) ? LESS : (a) > (b) ? GREATER : (a) == (b) ? EQUAL : UNORDERED)

static enum ordering compare_integers(union number a, enum register_kind a_kind, union number b,
				      enum register_kind b_kind)
{
	__int128 x = a_kind == KIND_SIGNED ? (__int128)a.integer : (__int128)a.bits;
	__int128 y = b_kind == KIND_SIGNED ? (__int128)b.integer : (__int128)b.bits;
	return ORDER_OF(x, y);
}

static enum ordering compare_texts(const char *a, size_t a_length, const char *b, size_t b_length,
				   bool b_has_escapes)
{
	size_t i = 0, j = 0;
	for (; i < a_length && j < b_length; i++, j++) {
		j += b_has_escapes && b[j] == '\\' && j + 1 < b_length;
		if (a[i] != b[j])
			return ORDER_OF((unsigned char)a[i], (unsigned char)b[j]);
	}
	return ORDER_OF(a_length - i, b_length - j);
}

bool text_matches(const char *text, size_t length, const char *pattern, size_t pattern_length)
{
	size_t p = 0, after_star = 0, star_covers_to = 0;
	for (size_t t = 0; t < length;) {
		size_t escape = p + 1 < pattern_length && pattern[p] == '\\';
		if (p < pattern_length && pattern[p] == '*') {
			after_star = ++p;
			star_covers_to = t;
		} else if (p < pattern_length && pattern[p + escape] == text[t]) {
			p += 1 + escape;
			t++;
		} else if (after_star) {
			p = after_star;
			t = ++star_covers_to;
		} else {
			return false;
		}
	}
	while (p < pattern_length && pattern[p] == '*')
		p++;
	return p == pattern_length;
}

static enum ordering order_texts(const struct filter_instruction *instruction,
				 const union number *r)
{
	bool only_equality = !(instruction->constant & LESS) == !(instruction->constant & GREATER);
	if (instruction->detail && only_equality)
		return text_matches(r[0].text, r[1].bits, r[2].text, r[3].bits) ? EQUAL : UNORDERED;
	return compare_texts(r[0].text, r[1].bits, r[2].text, r[3].bits, instruction->detail);
}

/* Executes an instruction that computes with floats, and returns whether to jump. */
static __attribute__((noinline)) bool execute_on_floats(
	const struct filter_instruction *instruction, volatile union number *r)
{
	scoped_floats;
	enum expr_op op = instruction->size;
	volatile bool jumps = false;
	if (instruction->opcode == OP_WIDEN_FLOAT)
		r->real = r->narrow;
	else if (instruction->opcode == OP_TO_FLOAT)
		r->real = instruction->detail == KIND_SIGNED ? (double)r->integer : (double)r->bits;
	else if (instruction->opcode == OP_COMPARE_NUMBERS)
		jumps = ORDER_OF(r[0].real, r[1].real) & instruction->constant;
	else if (op == EXPR_DIVIDE && r[1].real == 0)
		jumps = true;
	else
		r->real = op == EXPR_ADD      ? r[0].real + r[1].real :
			  op == EXPR_SUBTRACT ? r[0].real - r[1].real :
			  op == EXPR_MULTIPLY ? r[0].real * r[1].real :
						r[0].real / r[1].real;
	return jumps;
}

static bool divide(enum expr_op op, enum register_kind kind, union number *a, union number b)
{
	if (!b.bits)
		return false;
	// Dividing the least integer by -1 would trap, so -1 is a case of its own.
	if (kind == KIND_UNSIGNED)
		a->bits = op == EXPR_DIVIDE ? a->bits / b.bits : a->bits % b.bits;
	else if (b.integer == -1)
		a->bits = op == EXPR_DIVIDE ? -a->bits : 0;
	else
		a->integer = op == EXPR_DIVIDE ? a->integer / b.integer : a->integer % b.integer;
	return true;
}

static inline __attribute__((always_inline)) bool operate(enum expr_op op, enum register_kind kind,
							  union number *a, union number b)
{
	switch (op) {
	case EXPR_DIVIDE:
	case EXPR_REMAINDER:
		return divide(op, kind, a, b);
	case EXPR_SHIFT_LEFT:
	case EXPR_SHIFT_RIGHT:
		a->bits = op == EXPR_SHIFT_LEFT ? a->bits << b.bits % 64 : a->bits >> b.bits % 64;
		return b.bits < 64;
	case EXPR_ADD:
	case EXPR_SUBTRACT:
		a->bits += op == EXPR_ADD ? b.bits : -b.bits;
		return true;
	case EXPR_MULTIPLY:
		a->bits *= b.bits;
		return true;
	default:
		a->bits = op == EXPR_BIT_AND ? a->bits & b.bits :
			  op == EXPR_BIT_OR  ? a->bits | b.bits :
					       a->bits ^ b.bits;
		return true;
	}
}

static bool load_element(const struct filter_instruction *instruction, const uint64_t *word,
			 union number *r)
{
	if (!word[0] || r->bits >= word[1])
		return false;
	const unsigned char *bytes = (const unsigned char *)word[0] + r->bits * instruction->size;
	r->bits = instruction->detail && bytes[instruction->size - 1] >= 0x80 ? UINT64_MAX : 0;
	for (size_t i = instruction->size; i-- > 0;)
		r->bits = r->bits << 8 | bytes[i];
	return true;
}

static void load_text(const struct filter_instruction *instruction, const uint64_t *word,
		      union number *r)
{
	r[0].text = word[0] ? (const char *)word[0] : instruction->detail ? "" : "(null)";
	r[1].bits = instruction->detail ? strnlen(r[0].text, word[1]) : strlen(r[0].text);
}

static void store_bits(unsigned char *bytes, size_t at, unsigned count, uint64_t value)
{
	for (; count--; at++, value >>= 1)
		bytes[at / 8] = (bytes[at / 8] & ~(1U << at % 8)) | (value & 1) << at % 8;
}

static uint64_t load_bits(const unsigned char *bytes, size_t at, unsigned count)
{
	uint64_t value = 0;
	for (at += count; count--;) {
		at--;
		value = value << 1 | (bytes[at / 8] >> at % 8 & 1);
	}
	return value;
}

/* Executes OP_STORE_CARRIED or OP_LOAD_CARRIED, and returns whether to jump. */
static __attribute__((noinline)) bool execute_carrying(const struct filter_instruction *instruction,
						       unsigned char *results, union number *r)
{
	if (instruction->opcode == OP_LOAD_CARRIED) {
		r->bits = load_bits(results, instruction->constant + 1, instruction->size);
		return !load_bits(results, instruction->constant, 1);
	}
	store_bits(results, instruction->constant, 1, instruction->detail);
	store_bits(results, instruction->constant + 1, instruction->size, r->bits);
	return false;
}

/* Executes one instruction, and returns whether to jump. */
static bool execute(const struct filter_instruction *instruction, const uint64_t *const *banks,
		    union number *r)
{
	const uint64_t *bank = banks[instruction->word % BANKS];
	size_t word = instruction->word / BANKS;
	switch (instruction->opcode) {
	case OP_TEST_RANGE:
		return range_jumps(instruction, bank[word]);
	case OP_COMPARE_NUMBERS:
		if (instruction->detail == KIND_FLOAT)
			return execute_on_floats(instruction, r);
		return compare_integers(r[0], instruction->detail, r[1], instruction->size) &
		       instruction->constant;
	case OP_COMPARE_TEXT:
		return order_texts(instruction, r) & instruction->constant;
	case OP_LOAD_ELEMENT:
		return !load_element(instruction, &bank[word], r);
	case OP_ARITHMETIC:
		if (instruction->detail == KIND_FLOAT)
			return execute_on_floats(instruction, r);
		return !operate(instruction->size, instruction->detail, r, r[1]);
	case OP_LOAD_CONSTANT:
		r->bits = instruction->constant;
		return false;
	case OP_LOAD_NUMBER:
		r->bits = bank[word];
		return false;
	case OP_LOAD_TEXT:
		load_text(instruction, &bank[word], r);
		return false;
	case OP_LOAD_LITERAL:
		r[0].text = (const char *)(instruction + 1);
		r[1].bits = instruction->constant;
		return true;
	case OP_WIDEN_FLOAT:
	case OP_TO_FLOAT:
		return execute_on_floats(instruction, r);
	case OP_STORE_CARRIED:
	case OP_LOAD_CARRIED:
		return execute_carrying(instruction, (unsigned char *)bank[word], r);
	default:
		return true;
	}
}

static bool run(const struct filter_program *program, uint32_t at, const uint64_t *fields,
		const uint64_t *extras, uint64_t *ret)
{
	const uint64_t *const banks[BANKS] = { fields, extras };
	union number registers[REGISTERS] = { { 0 } };
	while (at < program->length) {
		const struct filter_instruction *next = &program->code[at];
		at = execute(next, banks, &registers[next->reg]) ? next->jump : at + 1;
	}
	*ret = registers->bits;
	return at == JUMP_ACCEPT;
}

bool program_run_partial(const struct filter_program *program, const uint64_t *fields,
			 uint64_t unread, const uint64_t *extras, bool *lacked_field)
{
	const uint64_t *const banks[BANKS] = { fields, extras };
	union number registers[REGISTERS] = { { 0 } };
	uint32_t at = 0;
	while (at < program->length) {
		const struct filter_instruction *next = &program->code[at];
		int field = instruction_field(next);
		bool is_unread = field >= 0 && unread >> field & 1;
		*lacked_field |= is_unread;
		at = is_unread || execute(next, banks, &registers[next->reg]) ? next->jump : at + 1;
	}
	return at == JUMP_ACCEPT;
}

bool program_run_from(const struct filter_program *program, uint32_t at, const uint64_t *fields,
		      const uint64_t *extras)
{
	return run(program, at, fields, extras, &(uint64_t){ 0 });
}

bool program_compute_general(const struct filter_program *program, const uint64_t *fields,
			     const uint64_t *extras, uint64_t *ret)
{
	// The next most common program is one operation on a field and a constant.
	const struct filter_instruction *code = program->code;
	if (program->length != 4 || code[0].opcode != OP_LOAD_NUMBER ||
	    code[1].opcode != OP_LOAD_CONSTANT || code[2].opcode != OP_ARITHMETIC ||
	    code[2].detail == KIND_FLOAT)
		return run(program, 0, fields, extras, ret);
	union number value = { (code->word % BANKS == BANK_FIELDS ? fields :
								    extras)[code->word / BANKS] };
	bool is_available =
		operate(code[2].size, code[2].detail, &value, (union number){ code[1].constant });
	*ret = value.bits;
	return is_available;
}
