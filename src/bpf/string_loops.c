#include "bpf/string_loops.h"

#include "base/memory.h"
#include "runtime/filter/syntax_tree.h"

/* A traced program chooses the text, and must not be able to hold a CPU for long. */
enum { STEPS_MAX = 1 << 17, UNFINISHED = ANY_ORDER + 1 };
/* A pattern has 16 bits for each character, so that a wildcard differs from an escaped *. */
enum { PATTERN_STAR = 0x100 };

enum { RESULT = LOOP_WORD(0) };
enum {
	MATCH_TEXT = LOOP_WORD(1),
	MATCH_PATTERN = LOOP_WORD(2),
	MATCH_STAR = LOOP_WORD(3),
	MATCH_COVERED = LOOP_WORD(4)
};
enum {
	GATHER_SOURCE = LOOP_WORD(1),
	GATHER_END = LOOP_WORD(2),
	GATHER_START = LOOP_WORD(3),
	GATHER_SIZE = LOOP_WORD(4),
	GATHER_STRIDE = LOOP_WORD(5), /* two bytes: a pointer's size, and the separator */
	GATHER_POINTER = LOOP_WORD(6),
	GATHER_IS_REST = GATHER_POINTER,
};
enum { GATHERED, GATHERED_PART, GATHER_FAILED };

_Static_assert(TEXT_SECOND + TEXT_BUFFER_SIZE <= SCRATCH_SIZE, "the scratch must hold two texts");

/* Places a label at which a step stores the loop's `result` and stops. */
static void emit_end(struct assembly *code, label place, int result)
{
	asm_place(code, place);
	asm_store(code, 8, LOOP_SCRATCH, RESULT, result);
	asm_return(code, LOOP_STOP);
}

/* Compares the characters at index R1 of TEXT_FIRST and of the text at FRAME_PATTERN. */
static void emit_compare_step(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label less = asm_label(code), greater = asm_label(code), equal = asm_label(code);
	asm_load(code, 8, LOOP_OTHER, R2, FRAME_PATTERN - FRAME_SCRATCH);
	asm_if(code, R1, BPF_JGE, TEXT_BUFFER_SIZE, equal);
	asm_op(code, BPF_ADD, LOOP_OTHER, R1);
	asm_load(code, 1, R4, LOOP_OTHER, 0);
	asm_move(code, R3, LOOP_SCRATCH);
	asm_op(code, BPF_ADD, R3, R1);
	asm_load(code, 1, R3, R3, TEXT_FIRST);
	asm_if(code, R3, BPF_JLT, R4, less);
	asm_if(code, R3, BPF_JGT, R4, greater);
	asm_if(code, R3, BPF_JEQ, 0, equal);
	asm_return(code, LOOP_GO_ON);
	emit_end(code, less, LESS);
	emit_end(code, greater, GREATER);
	emit_end(code, equal, EQUAL);
}

/*
 * Matches one character of TEXT_FIRST against the pattern at FRAME_PATTERN. As in text_matches(), a
 * mismatch makes the latest star cover one more character. MATCH_TEXT and MATCH_PATTERN are the
 * current offsets, MATCH_STAR is the offset after the latest star, and MATCH_COVERED is where that
 * star's text ends.
 */
static void emit_match_step(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label matched = asm_label(code), refuted = asm_label(code), star = asm_label(code);
	label differs = asm_label(code), advance = asm_label(code);
	asm_load(code, 8, LOOP_OTHER, R2, FRAME_PATTERN - FRAME_SCRATCH);
	asm_load(code, 8, R1, LOOP_SCRATCH, MATCH_TEXT);
	asm_load(code, 8, R2, LOOP_SCRATCH, MATCH_PATTERN);
	asm_if(code, R1, BPF_JGE, TEXT_BUFFER_SIZE, refuted);
	asm_if(code, R2, BPF_JGT, sizeof(uint16_t) * EXPR_TEXT_MAX, refuted);
	asm_op(code, BPF_ADD, LOOP_OTHER, R2);
	asm_op(code, BPF_ADD, R2, sizeof(uint16_t));
	asm_load(code, 2, R4, LOOP_OTHER, 0);
	asm_if(code, R4, BPF_JEQ, PATTERN_STAR, star);
	asm_move(code, R3, LOOP_SCRATCH);
	asm_op(code, BPF_ADD, R3, R1);
	asm_load(code, 1, R3, R3, TEXT_FIRST);
	asm_if(code, R3, BPF_JNE, R4, differs);
	asm_if(code, R3, BPF_JEQ, 0, matched);
	asm_op(code, BPF_ADD, R1, 1);
	asm_goto(code, advance);

	asm_place(code, differs);
	asm_load(code, 8, R2, LOOP_SCRATCH, MATCH_STAR);
	asm_if(code, R3, BPF_JEQ, 0, refuted);
	asm_if(code, R2, BPF_JEQ, 0, refuted);
	asm_load(code, 8, R1, LOOP_SCRATCH, MATCH_COVERED);
	asm_op(code, BPF_ADD, R1, 1);
	asm_store(code, 8, LOOP_SCRATCH, MATCH_COVERED, R1);
	asm_goto(code, advance);

	asm_place(code, star);
	asm_load(code, 2, R4, LOOP_OTHER, sizeof(uint16_t));
	asm_if(code, R4, BPF_JEQ, 0, matched);
	asm_store(code, 8, LOOP_SCRATCH, MATCH_STAR, R2);
	asm_store(code, 8, LOOP_SCRATCH, MATCH_COVERED, R1);
	asm_place(code, advance);
	asm_store(code, 8, LOOP_SCRATCH, MATCH_TEXT, R1);
	asm_store(code, 8, LOOP_SCRATCH, MATCH_PATTERN, R2);
	asm_return(code, LOOP_GO_ON);
	emit_end(code, matched, EQUAL);
	emit_end(code, refuted, UNORDERED);
}

/* Puts the address of the list's next string in R3, or jumps to `ended` or `failed`. */
static void emit_next_string(struct assembly *code, label ended, label failed)
{
	label by_pointer = asm_label(code), found = asm_label(code);
	asm_load(code, 8, R3, LOOP_SCRATCH, GATHER_SOURCE);
	asm_load(code, 8, R1, LOOP_SCRATCH, GATHER_END);
	asm_if(code, R1, BPF_JEQ, 0, by_pointer);
	asm_if(code, R3, BPF_JGE, R1, ended);
	asm_goto(code, found);

	asm_place(code, by_pointer);
	asm_if(code, R3, BPF_JEQ, 0, ended);
	asm_load(code, 1, R2, LOOP_SCRATCH, GATHER_STRIDE);
	asm_if(code, R2, BPF_JGT, 8, failed);
	asm_move(code, R1, R3);
	asm_op(code, BPF_ADD, R1, R2);
	asm_store(code, 8, LOOP_SCRATCH, GATHER_SOURCE, R1);
	asm_store(code, 8, LOOP_SCRATCH, GATHER_POINTER, 0);
	asm_address(code, R1, LOOP_SCRATCH, GATHER_POINTER);
	asm_call(code, BPF_FUNC_probe_read_user);
	asm_if(code, R0, BPF_JNE, 0, failed);
	asm_load(code, 8, R3, LOOP_SCRATCH, GATHER_POINTER);
	asm_if(code, R3, BPF_JEQ, 0, ended);
	asm_place(code, found);
}

/*
 * Appends one string of a list to the GATHER_SIZE bytes that begin at offset GATHER_START.
 * GATHER_SOURCE is the next pointer or, if GATHER_END is not 0, the next string.
 */
static void emit_gather_step(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label ended = asm_label(code), part = asm_label(code), failed = asm_label(code);
	label whole = asm_label(code), keep = asm_label(code), next = asm_label(code);
	emit_next_string(code, ended, failed);
	asm_load(code, 8, R1, LOOP_SCRATCH, GATHER_SIZE);
	asm_if(code, R1, BPF_JGE, STRINGS_SIZE_MAX, part);
	asm_load(code, 8, R2, LOOP_SCRATCH, GATHER_START);
	asm_op(code, BPF_ADD, R1, R2);
	asm_if(code, R1, BPF_JGT, SCRATCH_SIZE - STRING_BUFFER_SIZE, part);
	asm_move(code, LOOP_OTHER, LOOP_SCRATCH);
	asm_op(code, BPF_ADD, LOOP_OTHER, R1);
	asm_move(code, R1, LOOP_OTHER);
	asm_move(code, R2, STRING_BUFFER_SIZE);
	// GATHER_END decides between kernel and user memory. The string's address must not, since
	// the traced program chooses it.
	label of_kernel = asm_label(code), was_read = asm_label(code);
	asm_load(code, 8, R4, LOOP_SCRATCH, GATHER_END);
	asm_if(code, R4, BPF_JSLT, 0, of_kernel);
	emit_read_string(code, ACCESS_USER);
	asm_goto(code, was_read);
	asm_place(code, of_kernel);
	emit_read_string(code, ACCESS_KERNEL);
	asm_place(code, was_read);
	asm_if(code, R0, BPF_JSLE, 0, failed);
	asm_if(code, R0, BPF_JGT, STRING_BUFFER_SIZE, failed);
	asm_op(code, BPF_ADD, LOOP_OTHER, R0);
	asm_load(code, 1, R1, LOOP_SCRATCH, GATHER_STRIDE + 1);
	asm_store(code, 1, LOOP_OTHER, -1, R1);

	// Where the strings lie end to end, the rest of a truncated string must be read and dropped
	// to find the next one. GATHER_IS_REST is set meanwhile.
	asm_load(code, 8, R1, LOOP_SCRATCH, GATHER_END);
	asm_if(code, R1, BPF_JEQ, 0, keep);
	asm_load(code, 8, R3, LOOP_SCRATCH, GATHER_IS_REST);
	asm_move(code, R2, 0);
	// A saved copy in kernel memory was already truncated, so it has no such rest.
	asm_if(code, R1, BPF_JSLT, 0, whole);
	asm_if(code, R0, BPF_JNE, STRING_BUFFER_SIZE, whole);
	asm_move(code, R2, 1);
	asm_place(code, whole);
	asm_store(code, 8, LOOP_SCRATCH, GATHER_IS_REST, R2);
	asm_load(code, 8, R1, LOOP_SCRATCH, GATHER_SOURCE);
	asm_op(code, BPF_ADD, R1, R0);
	asm_op(code, BPF_SUB, R1, R2);
	asm_store(code, 8, LOOP_SCRATCH, GATHER_SOURCE, R1);
	asm_if(code, R3, BPF_JNE, 0, next);

	asm_place(code, keep);
	asm_load(code, 8, R1, LOOP_SCRATCH, GATHER_SIZE);
	asm_op(code, BPF_ADD, R1, R0);
	asm_store(code, 8, LOOP_SCRATCH, GATHER_SIZE, R1);
	asm_place(code, next);
	asm_return(code, LOOP_GO_ON);
	emit_end(code, ended, GATHERED);
	emit_end(code, part, GATHERED_PART);
	emit_end(code, failed, GATHER_FAILED);
}

void emit_compare_texts(struct generator *gen)
{
	frame_load(&gen->code, R1, FRAME_SCRATCH);
	asm_op(&gen->code, BPF_ADD, R1, TEXT_SECOND);
	frame_store(&gen->code, FRAME_PATTERN, R1);
	emit_loop(gen, ROUTINE_COMPARE, emit_compare_step, STEPS_MAX);
}

void emit_compare_literal(struct generator *gen, struct substring literal, bool is_pattern)
{
	struct assembly *code = &gen->code;
	scoped_text struct text plain = { 0 };
	size_t width = is_pattern ? sizeof(uint16_t) : 1;
	uint16_t previous = 0;
	for (size_t i = 0; i < literal.length; i++) {
		bool is_escaped = literal.text[i] == '\\' && i + 1 < literal.length;
		uint16_t c = (unsigned char)literal.text[i += is_escaped];
		c = is_pattern && !is_escaped && c == '*' ? PATTERN_STAR : c;
		if (c != PATTERN_STAR || previous != PATTERN_STAR)
			text_add(&plain, &c, width);
		previous = c;
	}
	text_add(&plain, &(uint16_t){ 0 }, width);

	emit_constant(gen, R1, plain.data, plain.length);
	frame_store(code, FRAME_PATTERN, R1);
	frame_load(code, R1, FRAME_SCRATCH);
	asm_store(code, 8, R1, RESULT, UNORDERED | UNFINISHED);
	for (int word = MATCH_TEXT; is_pattern && word <= MATCH_COVERED; word += 8)
		asm_store(code, 8, R1, word, 0);
	emit_loop(gen, is_pattern ? ROUTINE_MATCH : ROUTINE_COMPARE,
		  is_pattern ? emit_match_step : emit_compare_step, STEPS_MAX);

	label after = asm_label(code);
	asm_if(code, R0, BPF_JLT, UNFINISHED, after);
	frame_store(code, FRAME_UNREAD, 1);
	asm_place(code, after);
}

void emit_copy_string_list(struct generator *gen, const struct field_fetch *field_fetch,
			   char separator, label failed)
{
	struct assembly *code = &gen->code;
	label whole = asm_label(code);
	frame_load(code, R2, FRAME_SCRATCH);
	frame_load(code, R3, FRAME_LENGTH);
	asm_store(code, 8, R2, GATHER_SOURCE, R0);
	asm_store(code, 8, R2, GATHER_START, R1);
	asm_store(code, 8, R2, GATHER_END, R3);
	asm_store(code, 8, R2, GATHER_SIZE, 0);
	asm_store(code, 8, R2, GATHER_IS_REST, 0);
	asm_store(code, 8, R2, GATHER_STRIDE, field_fetch->size | separator << 8);
	asm_store(code, 8, R2, RESULT, GATHERED);
	emit_loop(gen, ROUTINE_GATHER_STRINGS, emit_gather_step, STEPS_MAX);

	asm_move(code, R2, R0);
	asm_if(code, R2, BPF_JEQ, GATHER_FAILED, failed);
	asm_load(code, 4, R0, R1, GATHER_SIZE);
	asm_if(code, R2, BPF_JEQ, GATHERED, whole);
	asm_op(code, BPF_OR, R0, LENGTH_IS_TRUNCATED);
	asm_place(code, whole);
}
