#include "runtime/filter/bind.h"

#include <string.h>

#include "runtime/filter/bind_parts.h"
#include "runtime/filter/extras.h"

static void put_test(struct binder *binder, struct node_position position, bool when,
		     struct jumps *target);

struct word expr_word(const struct expr *expr, struct expr_node node)
{
	bool fits = (size_t)node.left + node.right <= expr->text_size;
	return (struct word){ expr->text + (fits ? node.left : 0), fits ? node.right : 0 };
}

bool expr_is_truth(const struct expr *expr, struct expr_node node)
{
	struct word name = expr_word(expr, node);
	return node.op == EXPR_NAME && node.detail == NAME_FIELD &&
	       (word_equals(name, "true") || word_equals(name, "false"));
}

struct node_position binder_descend(struct binder *binder, struct node_position parent,
				    unsigned index, unsigned more)
{
	struct node_position position = { .depth = parent.depth + 1, .reg = parent.reg + more };
	if (index < binder->expr->node_count && position.depth <= EXPR_DEPTH_MAX &&
	    binder->budget) {
		position.node = binder->expr->nodes[index];
		binder->budget--;
	} else {
		binder->failed = true;
	}
	struct operand field;
	if (expr_is_truth(binder->expr, position.node) &&
	    !binder_find(binder, position.node, &field))
		position.node = (struct expr_node){ EXPR_SIGNED, .place = position.node.place,
						    .value = position.node.right == strlen("tru"
											   "e") };
	return position;
}

struct instruction *binder_put(struct binder *binder, struct instruction instruction,
			       struct jumps *target)
{
	struct program *program = &binder->program;
	binder->failed |= program->length + 1 >= JUMP_ACCEPT ||
			  (program->code && program->length >= binder->capacity);
	if (binder->failed)
		return NULL;
	if (target) {
		instruction.jump = target->last;
		target->last = program->length + 1;
	}
	program->length++;
	if (!program->code)
		return NULL;
	program->code[program->length - 1] = instruction;
	return &program->code[program->length - 1];
}

static void resolve(struct binder *binder, struct jumps *label, uint16_t destination)
{
	while (binder->program.code && label->last) {
		struct instruction *jump = &binder->program.code[label->last - 1];
		label->last = jump->jump;
		jump->jump = destination;
	}
}

void binder_place(struct binder *binder, struct jumps *label)
{
	resolve(binder, label, binder->program.length);
}

unsigned put_absent(struct binder *binder, struct node_position position, const char *why,
		    struct jumps *unavailable)
{
	binder->absences++;
	if (why && !binder->clash) {
		binder->clash = why;
		binder->clash_place = position.node.place;
	}
	binder_put(binder, (struct instruction){ .opcode = DO_JUMP }, unavailable);
	return KIND_ABSENT;
}

bool binder_find(struct binder *binder, struct expr_node node, struct operand *ret)
{
	if (node.op != EXPR_NAME ||
	    !binder->names->find(binder->names, node.detail, expr_word(binder->expr, node), ret))
		return false;
	binder->program.reads_extras |= ret->bank == BANK_EXTRAS;
	binder->program.reads_runs |= ret->bank == BANK_FIELDS && ret->type.shape != SHAPE_NUMBER;
	return true;
}

static unsigned collect_traits(struct binder *trial, struct node_position position)
{
	enum expr_op op = position.node.op;
	if (op < EXPR_NAME)
		return 0;
	if (op == EXPR_NAME) {
		struct operand operand;
		if (!binder_find(trial, position.node, &operand) || !operand.is_of_entry)
			return HAS_NAME | NEEDS_EXIT;
		return HAS_NAME | (operand.may_be_truncated ? READS_TRUNCATED : 0);
	}
	unsigned traits =
		collect_traits(trial, binder_descend(trial, position, position.node.left, 0));
	if (op >= EXPR_INDEX && op < EXPR_WHOLE)
		traits |= collect_traits(trial,
					 binder_descend(trial, position, position.node.right, 0));
	// What is negated is a number with a sign, even if it was a mask.
	if (op == EXPR_NEGATE)
		return traits & ~HAS_BITWISE;
	bool is_bitwise = op == EXPR_COMPLEMENT || (op >= EXPR_SHIFT_LEFT && op <= EXPR_BIT_OR);
	return traits | (is_bitwise ? HAS_BITWISE : 0);
}

/* This is not inlined, so that its binder takes no stack at each level of the recursion. */
__attribute__((noinline)) unsigned traits_of(const struct binder *binder,
					     struct node_position position)
{
	struct binder trial = { binder->names, .expr = binder->expr, .budget = EXPR_TERMS_MAX };
	return collect_traits(&trial, position);
}

static bool is_carried(const struct binder *binder, struct node_position position)
{
	return binder->at_entry &&
	       (traits_of(binder, position) & (NEEDS_EXIT | READS_TRUNCATED)) == READS_TRUNCATED;
}

/* Has the entry's program compute a value of so many bits, and loads that. Returns its kind. */
static __attribute__((noinline)) unsigned put_carried(struct binder *binder,
						      struct node_position position, unsigned bits,
						      struct jumps *unavailable)
{
	struct binder *entry = binder->at_entry;
	struct jumps missing = { 0 }, stored = { 0 };
	entry->expr = binder->expr;
	entry->budget = binder->budget;
	entry->escape = binder->escape ? &missing : NULL;
	unsigned kind = put_value(entry, position, &missing);
	entry->escape = NULL;

	struct instruction result = { DO_CARRY,
				      position.reg,
				      .detail = true,
				      .size = bits,
				      .word = EXTRA_CARRIED * BANKS + BANK_EXTRAS,
				      .constant = binder->carried_bits,
				      .span = binder->carried_count++ };
	binder->carried_bits += 1 + bits;
	binder_put(entry, result, NULL);
	binder_put(entry, (struct instruction){ .opcode = DO_JUMP }, &stored);
	binder_place(entry, &missing);
	result.detail = false;
	binder_put(entry, result, NULL);
	binder_place(entry, &stored);
	binder->budget = entry->budget;
	binder->failed |= entry->failed;

	result.opcode = DO_CARRIED;
	binder_put(binder, result, unavailable);
	return kind;
}

static unsigned put_field(struct binder *binder, struct node_position position,
			  struct jumps *unavailable)
{
	bool indexed = position.node.op == EXPR_INDEX;
	struct node_position name =
		indexed ? binder_descend(binder, position, position.node.left, 0) : position;
	unsigned index = indexed ?
				 put_value(binder,
					   binder_descend(binder, position, position.node.right, 0),
					   unavailable) :
				 KIND_SIGNED;
	struct operand operand;
	if (index == KIND_FLOAT)
		return put_absent(binder, position, "an index must be an integer", unavailable);
	if (!binder_find(binder, name.node, &operand))
		return put_absent(binder, position, NULL, unavailable);
	if (operand.refusal)
		return put_absent(binder, name, operand.refusal, unavailable);
	if (is_text(&operand))
		return put_absent(binder, name, "text can only be compared with text", unavailable);
	if (indexed != (operand.type.shape != SHAPE_NUMBER))
		return put_absent(binder, name,
				  indexed ? "a number has no elements" : "an array needs an index",
				  unavailable);

	struct instruction load = reading(indexed ? DO_ELEMENT : DO_LOAD, position.reg, &operand);
	load.size = operand.type.size;
	load.detail = operand.type.is_signed;
	binder_put(binder, load, indexed || operand.may_fail ? unavailable : NULL);
	if (operand.type.style == STYLE_FLOAT && operand.type.size == sizeof(float))
		binder_put(binder, (struct instruction){ .opcode = DO_WIDEN, .reg = position.reg },
			   NULL);
	return kind_of(operand.type);
}

static void put_constant(struct binder *binder, unsigned reg, uint64_t value)
{
	binder_put(binder, (struct instruction){ DO_CONSTANT, reg, .constant = value }, NULL);
}

void put_conversions(struct binder *binder, unsigned reg, unsigned kinds[2])
{
	for (unsigned i = 0; i < 2; i++) {
		if (kinds[i] == KIND_FLOAT || kinds[!i] != KIND_FLOAT)
			continue;
		binder_put(binder,
			   (struct instruction){
				   .opcode = DO_TO_FLOAT, .reg = reg + i, .detail = kinds[i] },
			   NULL);
		kinds[i] = KIND_FLOAT;
	}
}

static unsigned put_operation(struct binder *binder, struct node_position position,
			      struct jumps *unavailable)
{
	enum expr_op op = position.node.op;
	bool is_unary = op == EXPR_NEGATE || op == EXPR_COMPLEMENT;
	unsigned kinds[2] = { put_value(binder,
					binder_descend(binder, position, position.node.left, 0),
					unavailable),
			      KIND_SIGNED };
	if (is_unary) {
		put_constant(binder, position.reg + 1, -1);
		op = op == EXPR_NEGATE ? EXPR_MULTIPLY : EXPR_BIT_XOR;
	} else {
		kinds[1] = put_value(binder,
				     binder_descend(binder, position, position.node.right, 1),
				     unavailable);
	}
	if ((kinds[0] == KIND_FLOAT || kinds[1] == KIND_FLOAT) && op > EXPR_DIVIDE)
		return put_absent(binder, position, "this operator takes only integers",
				  unavailable);
	if (kinds[0] == KIND_ABSENT || kinds[1] == KIND_ABSENT)
		return KIND_ABSENT;

	put_conversions(binder, position.reg, kinds);
	bool is_shift = op == EXPR_SHIFT_LEFT || op == EXPR_SHIFT_RIGHT;
	unsigned kind = is_shift || kinds[0] > kinds[1] ? kinds[0] : kinds[1];
	binder_put(binder,
		   (struct instruction){
			   .opcode = DO_OPERATE, .reg = position.reg, .detail = kind, .size = op },
		   unavailable);
	return position.node.op == EXPR_NEGATE && kind == KIND_UNSIGNED ? KIND_SIGNED : kind;
}

static bool is_test(enum expr_op op)
{
	return op == EXPR_NOT || op >= EXPR_COMPARE;
}

unsigned put_value(struct binder *binder, struct node_position position, struct jumps *unavailable)
{
	enum expr_op op = position.node.op;
	if (op <= EXPR_FLOAT) {
		put_constant(binder, position.reg, position.node.value);
		return op == EXPR_FLOAT	 ? KIND_FLOAT :
		       op == EXPR_SIGNED ? KIND_SIGNED :
					   KIND_UNSIGNED;
	}
	if (op == EXPR_STRING)
		return put_absent(binder, position,
				  "a string can only be compared with text or with an enum",
				  unavailable);
	if (op == EXPR_INDEX && is_carried(binder, position))
		return put_carried(binder, position, 64, unavailable);
	if (op == EXPR_NAME || op == EXPR_INDEX)
		return put_field(binder, position, unavailable);
	if (!is_test(op))
		return put_operation(binder, position, unavailable);

	struct jumps is_false = { 0 }, done = { 0 };
	put_test(binder, position, false, &is_false);
	put_constant(binder, position.reg, 1);
	binder_put(binder, (struct instruction){ .opcode = DO_JUMP }, &done);
	binder_place(binder, &is_false);
	put_constant(binder, position.reg, 0);
	binder_place(binder, &done);
	return KIND_SIGNED;
}

static void put_whole(struct binder *binder, struct node_position position, bool when,
		      struct jumps *target)
{
	struct jumps is_false = { 0 };
	struct node_position inner = binder_descend(binder, position, position.node.left, 0);
	// A name that is missing decides even where it would not be reached.
	struct binder trial = { binder->names, .expr = binder->expr, .budget = binder->budget };
	struct jumps unused = { 0 };
	trial.escape = &unused;
	put_test(&trial, inner, when, &unused);
	binder->escape = when ? &is_false : target;
	if (trial.absences)
		binder_put(binder, (struct instruction){ .opcode = DO_JUMP }, binder->escape);
	put_test(binder, inner, when, target);
	binder->escape = NULL;
	binder_place(binder, &is_false);
}

/* Jumps if the node's truth is when, and otherwise goes on. */
static void put_test(struct binder *binder, struct node_position position, bool when,
		     struct jumps *target)
{
	enum expr_op op = position.node.op;
	if (op > EXPR_WHOLE || (op == EXPR_WHOLE && binder->escape)) {
		binder->failed = true;
	} else if (is_test(op) && is_carried(binder, position)) {
		// A test can be unavailable only inside EXPR_WHOLE.
		put_carried(binder, position, 1, binder->escape);
		put_constant(binder, position.reg + 1, when);
		binder_put(binder,
			   (struct instruction){ DO_COMPARE, position.reg, .constant = EQUAL },
			   target);
	} else if (op == EXPR_WHOLE) {
		put_whole(binder, position, when, target);
	} else if (op == EXPR_NOT) {
		put_test(binder, binder_descend(binder, position, position.node.left, 0), !when,
			 target);
	} else if (op == EXPR_AND || op == EXPR_OR) {
		bool decisive = op == EXPR_OR;
		struct jumps other = { 0 };
		put_test(binder, binder_descend(binder, position, position.node.left, 0), decisive,
			 decisive == when ? target : &other);
		put_test(binder, binder_descend(binder, position, position.node.right, 0), when,
			 target);
		binder_place(binder, &other);
	} else {
		put_comparison(binder, position, when, target);
	}
}

void binder_add(struct binder *binder, const struct expr *expr)
{
	struct jumps accept = { 0 };
	binder->expr = expr;
	binder->budget = EXPR_TERMS_MAX;
	if (expr->node_count)
		put_test(binder,
			 binder_descend(binder, (struct node_position){ 0 }, expr->node_count - 1,
					0),
			 true, &accept);
	else
		binder_put(binder, (struct instruction){ .opcode = DO_JUMP }, &accept);
	resolve(binder, &accept, JUMP_ACCEPT);
}

struct expr_result binder_bind_value(struct binder *binder, const struct expr *expr)
{
	binder->expr = expr;
	binder->budget = EXPR_TERMS_MAX;
	struct node_position root =
		binder_descend(binder, (struct node_position){ 0 }, expr->node_count - 1, 0);
	struct expr_result result = { EXPR_GIVES_SEQUENCE, .is_name = false };
	result.is_name = binder_find(binder, root.node, &result.operand);
	result.type = result.operand.type;
	if (result.is_name && result.type.shape != SHAPE_NUMBER)
		return result;

	struct jumps unavailable = { 0 }, accept = { 0 };
	unsigned kind = put_value(binder, root, &unavailable);
	binder_put(binder, (struct instruction){ .opcode = DO_JUMP }, &accept);
	binder_place(binder, &unavailable);
	resolve(binder, &accept, JUMP_ACCEPT);
	result.form = kind == KIND_ABSENT ? EXPR_GIVES_NOTHING : EXPR_GIVES_NUMBER;
	if (!result.is_name || kind == KIND_FLOAT)
		result.type = (struct field_type){ SHAPE_NUMBER,
						   kind == KIND_FLOAT	 ? STYLE_FLOAT :
						   is_test(root.node.op) ? STYLE_BOOL :
									   STYLE_DECIMAL,
						   8, kind != KIND_UNSIGNED };
	return result;
}

bool expr_needs_exit(const struct expr *expr)
{
	for (size_t i = 0; i < expr->node_count; i++) {
		struct expr_node node = expr->nodes[i];
		struct word name = expr_word(expr, node);
		if (node.op == EXPR_NAME &&
		    (node.detail == NAME_EXIT ||
		     (node.detail == NAME_FIELD &&
		      (word_equals(name, "duration") || word_equals(name, "ret")))))
			return true;
	}
	return false;
}
