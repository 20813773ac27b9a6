#include "bpf/filter.h"

#include <stdlib.h>

#include "base/memory.h"
#include "bpf/string_loops.h"
#include "rule/typed_filter.h"
#include "runtime/filter/extras.h"

/* Resolves a filter's names to an event's fields, and tells the binder how each is fetched. */
struct kernel_names {
	struct typed_resolver typed;
	const struct kernel_event *event;
};

static bool find_name(const struct name_resolver *names, enum expr_scope scope,
		      struct substring name, struct operand *ret)
{
	const struct kernel_event *event = ((const struct kernel_names *)names)->event;
	struct typed_resolver typed = typed_resolver(&event->type);
	if (!typed.names.find(&typed.names, scope, name, ret))
		return false;
	if (ret->bank == BANK_FIELDS) {
		const struct field_fetch *field_fetch = &event->field_fetches[ret->word / 2];
		ret->may_fail = field_fetch->may_fail;
		ret->is_of_entry = event->type.phase == PHASE_COMPLETE &&
				   ret->word / 2 >= event_type_exit_field_count(&event->type);
		ret->may_be_truncated = field_fetch->may_be_truncated;
		ret->refusal = field_fetch->render ?
				       "this field is computed after the event has left the "
				       "kernel, so only 'weft view' can filter on it" :
				       NULL;
	}
	return true;
}

static struct kernel_names kernel_names(const struct kernel_event *event)
{
	struct kernel_names names = { typed_resolver(&event->type), event };
	names.typed.names.find = find_name;
	return names;
}

static struct error *too_long_error(const struct kernel_event *event)
{
	return error_usage("the filters for %s are too long together", event->type.name);
}

struct error *filter_bind(const struct rules *rules, const struct kernel_event *event,
			  struct bind_request request, struct filter_program *ret)
{
	struct kernel_names names = kernel_names(event);
	request.names = &names.typed.names;
	return rules_bind(rules, &request, ret) ? NULL : too_long_error(event);
}

struct expr_result formula_bind_for_kernel(const struct formula *formula,
					   const struct kernel_event *event,
					   struct filter_program *ret)
{
	struct kernel_names names = kernel_names(event);
	return formula_bind(formula, &names.typed.names, ret);
}

/* Returns whether the formula names a field that the complete event has and the exit lacks. */
static bool needs_complete_event(const struct formula *formula, const struct kernel_event *events)
{
	struct expr expr = filter_expr(&formula->parsed);
	for (const struct expr_node *node = expr.nodes; node < expr.nodes + expr.node_count; node++)
		if (node->op == EXPR_NAME && node->detail != NAME_CONTEXT &&
		    typed_find_field(&events[PHASE_EXIT].type, node->detail,
				     expr_node_text(&expr, *node)) < 0 &&
		    typed_find_field(&events[PHASE_COMPLETE].type, node->detail,
				     expr_node_text(&expr, *node)) >= 0)
			return true;
	return false;
}

struct error *filter_bind_pair(const struct rules *rules, const struct kernel_event *events,
			       struct pair_filters *ret)
{
	*ret = (struct pair_filters){ 0 };
	struct bind_request request = { &events[PHASE_ENTRY].type, &events[PHASE_EXIT].type,
					PHASE_ENTRY, ENTRY_FILTERS, NULL };
	struct error *err = filter_bind(rules, &events[PHASE_ENTRY], request, &ret->entry);
	request.phase = PHASE_EXIT;
	if (!err)
		err = filter_bind(rules, &events[PHASE_ENTRY], request, &ret->exit_at_entry);
	for (int i = 0; i < COUNT_FORMULAS && ret->exit_at_entry.length; i++)
		ret->counts_complete |= needs_complete_event(&rules->counting.formulas[i], events);
	if (err || program_accepts_all(&ret->exit_at_entry))
		return err;

	struct kernel_names entry_names = kernel_names(&events[PHASE_ENTRY]);
	struct kernel_names pair_names = kernel_names(&events[PHASE_COMPLETE]);
	request.filters = EXIT_FILTERS;
	request.names = &pair_names.typed.names;
	if (!rules_bind_split(rules, &request, &entry_names.typed.names, &ret->carry,
			      &ret->exit_at_exit))
		return too_long_error(&events[PHASE_COMPLETE]);
	return NULL;
}

size_t filter_carried_size_max(const struct rules *rules)
{
	// Each carried result takes at least two terms: an operator and a name.
	size_t count = 0;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		count += rule->filter.terms / 2;
	return align_up(count, 8);
}

void pair_filters_destroy(struct pair_filters *filters)
{
	program_destroy(&filters->entry);
	program_destroy(&filters->exit_at_entry);
	program_destroy(&filters->exit_at_exit);
	program_destroy(&filters->carry.program);
}

/*
 * Returns a flag for each instruction that can run, for the caller to free. The bytes of a literal
 * lie among the instructions, and are never reached.
 */
static bool *find_reachable(const struct filter_program *program)
{
	bool *reached = xcalloc(program->length + 1, sizeof(*reached));
	reached[0] = true;
	for (uint32_t at = 0; at < program->length; at++) {
		const struct filter_instruction *instruction = &program->code[at];
		if (!reached[at])
			continue;
		reached[at + 1] |= instruction->opcode != OP_JUMP &&
				   instruction->opcode != OP_LOAD_LITERAL;
		if (instruction->jump <= program->length)
			reached[instruction->jump] = true;
	}
	return reached;
}

static bool needs_floats(const struct filter_instruction *instruction)
{
	enum opcode opcode = instruction->opcode;
	return opcode == OP_WIDEN_FLOAT || opcode == OP_TO_FLOAT ||
	       ((opcode == OP_COMPARE_NUMBERS || opcode == OP_ARITHMETIC) &&
		instruction->detail == KIND_FLOAT);
}

struct error *filter_check_kernel(const struct filter *filter, const struct kernel_event *event)
{
	struct kernel_names names = kernel_names(event);
	struct expr expr = filter_expr(filter);
	struct binder measure = { .names = &names.typed.names };
	binder_add(&measure, &expr);
	scoped_free struct filter_instruction *code =
		xcalloc(measure.program.length, sizeof(*code));
	struct binder binder = { .names = &names.typed.names,
				 .program.code = code,
				 .capacity = measure.program.length };
	binder_add(&binder, &expr);

	size_t float_place = 0;
	for (const struct expr_node *node = expr.nodes; node < expr.nodes + expr.node_count;
	     node++) {
		struct operand operand;
		if (node->op == EXPR_NAME &&
		    find_name(binder.names, node->detail, expr_node_text(&expr, *node), &operand) &&
		    operand.refusal)
			return filter_error_at(filter, node->text_offset,
					       error_usage("%s", operand.refusal));
		float_place = node->op == EXPR_FLOAT ? node->text_offset : float_place;
	}
	scoped_free bool *reached = find_reachable(&binder.program);
	for (uint32_t at = 0; !binder.failed && at < binder.program.length; at++)
		if (reached[at] && needs_floats(&code[at]))
			return filter_error_at(
				filter, float_place,
				error_usage("the kernel cannot compute with fractions; compare one "
					    "with a field alone, or scale to whole numbers"));
	return NULL;
}

/*
 * The state for compiling the one instruction `at`. The compile_*() functions each handle one
 * opcode, and keep the filter's registers in the frame.
 */
struct compiler {
	struct generator *gen;
	struct assembly *code;
	const struct kernel_event *event;
	const struct filter_instruction *at;
	label target;	/* where the instruction jumps to, or 0 */
	int results_at; /* the offset of the carried results in the call's state */
};

static int register_slot(unsigned reg)
{
	return FRAME_FILTER_REGISTERS - 8 * (int)reg;
}

/* Returns the fetch of the field or context that the instruction reads, and sets its `type`. */
static const struct field_fetch *field_fetch_of(const struct compiler *compiler,
						struct field_type *type)
{
	unsigned word = compiler->at->word / BANKS;
	if (compiler->at->word % BANKS == BANK_EXTRAS) {
		*type = context_table[word - EXTRA_CONTEXTS].type;
		return &compiler->gen->config->contexts[word - EXTRA_CONTEXTS];
	}
	*type = compiler->event->type.fields[word / 2].type;
	return &compiler->event->field_fetches[word / 2];
}

/*
 * Places `failed`, where a failed read sets FRAME_UNREAD and takes the instruction's jump. A read
 * that succeeded skips that code.
 */
static void emit_failure(struct compiler *compiler, label failed)
{
	label after = asm_label(compiler->code);
	asm_goto(compiler->code, after);
	asm_place(compiler->code, failed);
	frame_store(compiler->code, FRAME_UNREAD, 1);
	asm_goto(compiler->code, compiler->target ? compiler->target : compiler->gen->done);
	asm_place(compiler->code, after);
}

/* Puts the number that the instruction reads in R0, extended to 64 bits. */
static void emit_number(struct compiler *compiler, label failed)
{
	struct field_type type;
	const struct field_fetch *field_fetch = field_fetch_of(compiler, &type);
	if (field_fetch->storage == STORE_ENTRY_TIME)
		frame_load(compiler->code, R0, FRAME_DURATION);
	else
		emit_fetch(compiler->gen, &field_fetch->fetch, field_fetch->may_fail ? failed : 0);
	asm_extend(compiler->code, R0, type.size, type.is_signed);
}

static void compile_range(struct compiler *compiler)
{
	const struct filter_instruction *range = compiler->at;
	emit_number(compiler, 0);
	asm_op(compiler->code, BPF_SUB, R0, range->constant);
	asm_if(compiler->code, R0, range->detail ? BPF_JLE : BPF_JGT, range->constant2,
	       compiler->target);
}

static void compile_load(struct compiler *compiler)
{
	label failed = asm_label(compiler->code);
	emit_number(compiler, failed);
	frame_store(compiler->code, register_slot(compiler->at->reg), R0);
	emit_failure(compiler, failed);
}

static void compile_compare(struct compiler *compiler)
{
	static const int tests[][2] = {
		[LESS] = { BPF_JSLT, BPF_JLT },		 [EQUAL] = { BPF_JEQ, BPF_JEQ },
		[GREATER] = { BPF_JSGT, BPF_JGT },	 [LESS | EQUAL] = { BPF_JSLE, BPF_JLE },
		[LESS | GREATER] = { BPF_JNE, BPF_JNE }, [GREATER | EQUAL] = { BPF_JSGE, BPF_JGE },
	};
	struct assembly *code = compiler->code;
	const struct filter_instruction *compare = compiler->at;
	unsigned orders = compare->constant & ~UNORDERED;
	label after = asm_label(code);
	frame_load(code, R0, register_slot(compare->reg));
	frame_load(code, R1, register_slot(compare->reg + 1));
	// A negative number is less than any that is unsigned.
	if (compare->detail == KIND_SIGNED && compare->size == KIND_UNSIGNED)
		asm_if(code, R0, BPF_JSLT, 0, orders & LESS ? compiler->target : after);
	if (compare->detail == KIND_UNSIGNED && compare->size == KIND_SIGNED)
		asm_if(code, R1, BPF_JSLT, 0, orders & GREATER ? compiler->target : after);
	bool is_unsigned = compare->detail == KIND_UNSIGNED || compare->size == KIND_UNSIGNED;
	asm_if(code, R0, tests[orders][is_unsigned], R1, compiler->target);
	asm_place(code, after);
}

/* Negates `reg` if `mask` is all ones, and leaves it if `mask` is 0. */
static void emit_apply_sign(struct assembly *code, struct reg reg, struct reg mask)
{
	asm_op(code, BPF_XOR, reg, mask);
	asm_op(code, BPF_SUB, reg, mask);
}

/* Divides R0 by R1 with `op`, as signed numbers. eBPF can do so itself only from Linux 6.6. */
static void emit_signed_division(struct assembly *code, int op)
{
	asm_move(code, R2, R0);
	asm_op(code, BPF_ARSH, R2, 63);
	asm_move(code, R3, R1);
	asm_op(code, BPF_ARSH, R3, 63);
	emit_apply_sign(code, R0, R2);
	emit_apply_sign(code, R1, R3);
	asm_op(code, op, R0, R1);
	if (op == BPF_DIV)
		asm_op(code, BPF_XOR, R2, R3);
	emit_apply_sign(code, R0, R2);
}

static void compile_operate(struct compiler *compiler)
{
	static const int ops[] = {
		[EXPR_ADD] = BPF_ADD,	      [EXPR_SUBTRACT] = BPF_SUB,
		[EXPR_MULTIPLY] = BPF_MUL,    [EXPR_DIVIDE] = BPF_DIV,
		[EXPR_REMAINDER] = BPF_MOD,   [EXPR_SHIFT_LEFT] = BPF_LSH,
		[EXPR_SHIFT_RIGHT] = BPF_RSH, [EXPR_BIT_AND] = BPF_AND,
		[EXPR_BIT_XOR] = BPF_XOR,     [EXPR_BIT_OR] = BPF_OR,
	};
	struct assembly *code = compiler->code;
	int op = ops[compiler->at->size];
	bool divides = op == BPF_DIV || op == BPF_MOD;
	frame_load(code, R0, register_slot(compiler->at->reg));
	frame_load(code, R1, register_slot(compiler->at->reg + 1));
	if (divides)
		asm_if(code, R1, BPF_JEQ, 0, compiler->target);
	if (op == BPF_LSH || op == BPF_RSH)
		asm_if(code, R1, BPF_JGE, 64, compiler->target);
	if (divides && compiler->at->detail == KIND_SIGNED)
		emit_signed_division(code, op);
	else
		asm_op(code, op, R0, R1);
	frame_store(code, register_slot(compiler->at->reg), R0);
}

static void compile_element(struct compiler *compiler)
{
	struct assembly *code = compiler->code;
	struct field_type type;
	const struct field_fetch *field_fetch = field_fetch_of(compiler, &type);
	label failed = asm_label(code);
	emit_fetch(compiler->gen, &field_fetch->fetch, failed);
	if (field_fetch->storage == STORE_FIXED_BYTES)
		asm_move(code, R2, field_fetch->size);
	else
		frame_load(code, R2, FRAME_LENGTH);
	asm_op(code, BPF_DIV, R2, type.size);
	frame_load(code, R1, register_slot(compiler->at->reg));
	asm_if(code, R1, BPF_JGE, R2, compiler->target);
	asm_if(code, R1, BPF_JGT, UINT16_MAX, compiler->target);
	asm_op(code, BPF_MUL, R1, type.size);
	asm_op(code, BPF_ADD, R0, R1);
	enum access access = field_fetch->access == ACCESS_DIRECT ? ACCESS_KERNEL :
								    field_fetch->access;
	emit_deref(compiler->gen, (struct deref){ 0, type.size, access }, failed);
	asm_extend(code, R0, type.size, type.is_signed);
	frame_store(code, register_slot(compiler->at->reg), R0);
	emit_failure(compiler, failed);
}

/*
 * Copies the list of strings that was just fetched to offset `text_at` in the scratch buffer,
 * joined by spaces.
 */
static void emit_joined_strings(struct compiler *compiler, const struct field_fetch *field_fetch,
				int text_at, label failed)
{
	struct assembly *code = compiler->code;
	label is_empty = asm_label(code);
	asm_move(code, R1, text_at);
	emit_copy_string_list(compiler->gen, field_fetch, ' ', failed);
	label is_whole = asm_label(code);
	asm_if(code, R0, BPF_JLT, LENGTH_IS_TRUNCATED, is_whole);
	frame_store(code, FRAME_UNREAD, 1);
	asm_place(code, is_whole);
	asm_extend(code, R0, 2, false);
	asm_if(code, R0, BPF_JEQ, 0, is_empty);
	asm_op(code, BPF_SUB, R0, 1);
	asm_place(code, is_empty);
	asm_if(code, R0, BPF_JGE, TEXT_BUFFER_SIZE, failed);
	frame_load(code, R1, FRAME_SCRATCH);
	asm_op(code, BPF_ADD, R1, R0);
	asm_store(code, 1, R1, text_at, 0);
}

static void emit_scratch_text(struct assembly *code, int text_at, const char *text)
{
	frame_load(code, R1, FRAME_SCRATCH);
	emit_short_text(code, R1, text_at, text);
}

/*
 * Copies the string at R0 to offset `text_at` in the scratch buffer, as the trace would show it. A
 * truncated string sets FRAME_UNREAD, since the whole string might have passed the filter.
 */
static void emit_text(struct compiler *compiler, const struct field_fetch *field_fetch, int text_at,
		      label failed)
{
	struct assembly *code = compiler->code;
	label is_null = asm_label(code), fits = asm_label(code), after = asm_label(code);
	asm_if(code, R0, BPF_JEQ, 0, is_null);
	if (field_fetch->storage == STORE_SIZED_BYTES)
		frame_load(code, R2, FRAME_LENGTH);
	else
		asm_move(code, R2,
			 field_fetch->storage == STORE_FIXED_BYTES ? field_fetch->size :
								     STRING_BUFFER_SIZE);
	asm_if(code, R2, BPF_JLT, STRING_BUFFER_SIZE, fits);
	asm_move(code, R2, STRING_BUFFER_SIZE - 1);
	asm_place(code, fits);
	asm_op(code, BPF_ADD, R2, 1);
	frame_load(code, R1, FRAME_SCRATCH);
	asm_op(code, BPF_ADD, R1, text_at);
	asm_move(code, R3, R0);
	emit_read_string(code, field_fetch->access);
	if (field_fetch->may_fail)
		asm_if(code, R0, BPF_JSLT, 0, failed);
	asm_if(code, R0, BPF_JNE, STRING_BUFFER_SIZE, after);
	emit_scratch_text(code, text_at + STRING_MAX, TRUNCATED_TEXT);
	frame_store(code, FRAME_UNREAD, 1);
	asm_goto(code, after);

	asm_place(code, is_null);
	emit_scratch_text(code, text_at, NULL_TEXT);
	asm_place(code, after);
}

static void compile_text(struct compiler *compiler)
{
	struct field_type type;
	const struct field_fetch *field_fetch = field_fetch_of(compiler, &type);
	int text_at = compiler->at[1].opcode == OP_COMPARE_TEXT ? TEXT_SECOND : TEXT_FIRST;
	label failed = asm_label(compiler->code);
	emit_claim_scratch(compiler->gen);
	emit_fetch(compiler->gen, &field_fetch->fetch, field_fetch->may_fail ? failed : 0);
	if (field_fetch->storage == STORE_STRING_LIST)
		emit_joined_strings(compiler, field_fetch, text_at, failed);
	else
		emit_text(compiler, field_fetch, text_at, failed);
	emit_failure(compiler, failed);
}

/* `literal` is the instruction that holds the second text, if that text is a constant. */
static void compile_match(struct compiler *compiler, const struct filter_instruction *literal)
{
	uint64_t orders = compiler->at->constant;
	if (compiler->at->detail)
		emit_compare_literal(compiler->gen,
				     (struct substring){ (const char *)(literal + 1),
							 literal->constant },
				     !(orders & LESS) == !(orders & GREATER));
	else
		emit_compare_texts(compiler->gen);
	asm_if(compiler->code, R0, BPF_JSET, orders, compiler->target);
}

/*
 * The bits of a carried result, which takes one byte. Only strings are truncated in the kernel, so
 * each result is that of a comparison.
 */
enum { CARRIED_TRUE = 1, CARRIED_UNREAD = 2, CARRIED_AVAILABLE = 4 };

static void compile_carry(struct compiler *compiler)
{
	struct assembly *code = compiler->code;
	frame_load(code, R0, FRAME_UNREAD);
	frame_store(code, FRAME_UNREAD, 0);
	asm_op(code, BPF_MUL, R0, CARRIED_UNREAD);
	if (compiler->at->detail) {
		frame_load(code, R1, register_slot(compiler->at->reg));
		asm_op(code, BPF_OR, R0, R1);
		asm_op(code, BPF_OR, R0, CARRIED_AVAILABLE);
	}
	frame_load(code, R1, FRAME_STATE);
	asm_store(code, 1, R1, compiler->results_at + (int)compiler->at->constant2, R0);
}

static void compile_carried(struct compiler *compiler)
{
	struct assembly *code = compiler->code;
	label was_read = asm_label(code);
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 1, R0, R1, compiler->results_at + (int)compiler->at->constant2);
	asm_move(code, R1, R0);
	asm_op(code, BPF_AND, R1, CARRIED_UNREAD);
	asm_if(code, R1, BPF_JEQ, 0, was_read);
	frame_store(code, FRAME_UNREAD, 1);
	asm_place(code, was_read);
	if (compiler->target)
		asm_if(code, R0, BPF_JLT, CARRIED_AVAILABLE, compiler->target);
	asm_op(code, BPF_AND, R0, CARRIED_TRUE);
	frame_store(code, register_slot(compiler->at->reg), R0);
}

static void emit_program(struct generator *gen, const struct kernel_event *event,
			 const struct filter_program *program, int results_at, label rejected)
{
	static void (*const compilers[])(struct compiler *) = {
		[OP_TEST_RANGE] = compile_range,    [OP_COMPARE_NUMBERS] = compile_compare,
		[OP_LOAD_NUMBER] = compile_load,    [OP_LOAD_ELEMENT] = compile_element,
		[OP_LOAD_TEXT] = compile_text,	    [OP_ARITHMETIC] = compile_operate,
		[OP_STORE_CARRIED] = compile_carry, [OP_LOAD_CARRIED] = compile_carried,
	};
	if (program_accepts_all(program))
		return;
	struct assembly *code = &gen->code;
	scoped_free bool *reached = find_reachable(program);
	label accepted = asm_label(code), first = code->labels + 1;
	for (uint32_t at = 0; at <= program->length; at++)
		asm_label(code);

	const struct filter_instruction *literal = program->code;
	for (uint32_t at = 0; at < program->length; at++) {
		const struct filter_instruction *next = &program->code[at];
		if (!reached[at])
			continue;
		label target = next->jump == JUMP_ACCEPT ? accepted :
			       next->jump		 ? first + next->jump :
							   0;
		struct compiler compiler = { gen, code, event, next, target, results_at };
		asm_place(code, first + at);
		if (needs_floats(next))
			error_keep_first(&gen->error,
					 error_usage("the kernel cannot compute with fractions"));
		else if (next->opcode == OP_JUMP)
			asm_goto(code, target);
		else if (next->opcode == OP_LOAD_CONSTANT)
			frame_store(code, register_slot(next->reg), next->constant);
		else if (next->opcode == OP_LOAD_LITERAL)
			literal = next;
		else if (next->opcode == OP_COMPARE_TEXT)
			compile_match(&compiler, literal);
		else
			compilers[next->opcode](&compiler);
	}
	asm_place(code, first + program->length);
	asm_goto(code, rejected);
	asm_place(code, accepted);
}

void emit_filter(struct generator *gen, const struct kernel_event *event,
		 const struct filter_program *program, label rejected)
{
	emit_program(gen, event, program, 0, rejected);
}

void emit_carry_results(struct generator *gen, const struct kernel_event *entry,
			const struct pair_filters *filters, int results_at)
{
	frame_store(&gen->code, FRAME_UNREAD, 0);
	label end = asm_label(&gen->code);
	emit_program(gen, entry, &filters->carry.program, results_at, end);
	asm_place(&gen->code, end);
}

void emit_pair_filter(struct generator *gen, const struct kernel_event *pair,
		      const struct pair_filters *filters, int results_at, label rejected)
{
	emit_program(gen, pair, &filters->exit_at_exit, results_at, rejected);
}

void emit_count_if_unread(struct generator *gen)
{
	label after = asm_label(&gen->code);
	frame_load(&gen->code, R1, FRAME_UNREAD);
	asm_if(&gen->code, R1, BPF_JEQ, 0, after);
	emit_count_loss(gen, LOSS_UNREADABLE);
	asm_place(&gen->code, after);
}
