#include "runtime/filter/bind.h"

#include <string.h>

#include "runtime/event/float_environment.h"
#include "runtime/filter/extras.h"

/* A further register kind, for an expression that has no value. It suits any operator. */
enum { KIND_ABSENT = KIND_FLOAT + 1 };

/* The jumps to an instruction that is not yet known, chained through their `jump` members. */
struct jump_label {
	uint16_t last; /* the index of the latest jump plus 1, or 0 */
};

/* A node, its depth, and the first register that it may use. Each level takes at most one more. */
struct node_position {
	struct expr_node node;
	unsigned depth;
	unsigned reg;
};

/* Flags for what a subexpression contains. */
enum trait { HAS_NAME = 1, HAS_BITWISE = 2, NEEDS_EXIT = 4, READS_TRUNCATED = 8 };

static struct filter_instruction operand_instruction(enum opcode opcode, unsigned reg,
						     const struct operand *operand)
{
	return (struct filter_instruction){ opcode, reg,
					    .word = operand->word * BANKS + operand->bank };
}

static bool is_text(const struct operand *operand)
{
	return operand->type.shape == SHAPE_STRING || operand->type.shape == SHAPE_TEXT;
}

/*
 * Returns a number's register kind. Unsigned fields of less than 64 bits count as signed, so that
 * their difference can be negative.
 */
static unsigned kind_of(struct field_type type)
{
	return type.style == STYLE_FLOAT	 ? KIND_FLOAT :
	       type.size == 8 && !type.is_signed ? KIND_UNSIGNED :
						   KIND_SIGNED;
}

static unsigned put_value(struct binder *binder, struct node_position position,
			  struct jump_label *unavailable);
static void put_test(struct binder *binder, struct node_position position, bool when,
		     struct jump_label *target);

struct substring expr_node_text(const struct expr *expr, struct expr_node node)
{
	bool fits = (size_t)node.left + node.right <= expr->text_size;
	return (struct substring){ expr->text + (fits ? node.left : 0), fits ? node.right : 0 };
}

bool expr_is_boolean_name(const struct expr *expr, struct expr_node node)
{
	struct substring name = expr_node_text(expr, node);
	return node.op == EXPR_NAME && node.detail == NAME_FIELD &&
	       (substring_equals(name, "true") || substring_equals(name, "false"));
}

/* Returns false if the node is not a name that the event has. */
static bool find_operand(struct binder *binder, struct expr_node node, struct operand *ret)
{
	if (node.op != EXPR_NAME || !binder->names->find(binder->names, node.detail,
							 expr_node_text(binder->expr, node), ret))
		return false;
	binder->program.reads_extras |= ret->bank == BANK_EXTRAS;
	binder->program.reads_varlen |= ret->bank == BANK_FIELDS && ret->type.shape != SHAPE_NUMBER;
	return true;
}

/*
 * Returns the position of the node at `index`, which is an operand of `parent`. The operand's first
 * register is higher than the parent's by `more`.
 */
static struct node_position descend(struct binder *binder, struct node_position parent,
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
	if (expr_is_boolean_name(binder->expr, position.node) &&
	    !find_operand(binder, position.node, &field))
		position.node = (struct expr_node){ EXPR_SIGNED,
						    .text_offset = position.node.text_offset,
						    .value = position.node.right == strlen("tru"
											   "e") };
	return position;
}

/* Appends an instruction. Returns it, or NULL while measuring. `target` may be NULL. */
static struct filter_instruction *put(struct binder *binder, struct filter_instruction instruction,
				      struct jump_label *target)
{
	struct filter_program *program = &binder->program;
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

static void resolve(struct binder *binder, struct jump_label *label, uint16_t destination)
{
	while (binder->program.code && label->last) {
		struct filter_instruction *jump = &binder->program.code[label->last - 1];
		label->last = jump->jump;
		jump->jump = destination;
	}
}

/* Makes the jumps to `label` lead to the next instruction. */
static void place_label(struct binder *binder, struct jump_label *label)
{
	resolve(binder, label, binder->program.length);
}

/*
 * Jumps to `unavailable` in place of computing a value. `why` describes a type error, and is NULL
 * for a field that is only missing.
 */
static unsigned put_absent(struct binder *binder, struct node_position position, const char *why,
			   struct jump_label *unavailable)
{
	binder->absent_count++;
	if (why && !binder->type_error) {
		binder->type_error = why;
		binder->type_error_offset = position.node.text_offset;
	}
	put(binder, (struct filter_instruction){ .opcode = OP_JUMP }, unavailable);
	return KIND_ABSENT;
}

static unsigned collect_traits(struct binder *trial, struct node_position position)
{
	enum expr_op op = position.node.op;
	if (op < EXPR_NAME)
		return 0;
	if (op == EXPR_NAME) {
		struct operand operand;
		if (!find_operand(trial, position.node, &operand) || !operand.is_of_entry)
			return HAS_NAME | NEEDS_EXIT;
		return HAS_NAME | (operand.may_be_truncated ? READS_TRUNCATED : 0);
	}
	unsigned traits = collect_traits(trial, descend(trial, position, position.node.left, 0));
	if (op >= EXPR_INDEX && op < EXPR_STRICT)
		traits |= collect_traits(trial, descend(trial, position, position.node.right, 0));
	// What is negated is a number with a sign, even if it was a mask.
	if (op == EXPR_NEGATE)
		return traits & ~HAS_BITWISE;
	bool is_bitwise = op == EXPR_COMPLEMENT || (op >= EXPR_SHIFT_LEFT && op <= EXPR_BIT_OR);
	return traits | (is_bitwise ? HAS_BITWISE : 0);
}

/* This is not inlined, so that its binder takes no stack at each level of the recursion. */
static __attribute__((noinline)) unsigned traits_of(const struct binder *binder,
						    struct node_position position)
{
	struct binder trial = { binder->names, .expr = binder->expr, .budget = EXPR_TERMS_MAX };
	return collect_traits(&trial, position);
}

/* Returns whether a node must be evaluated at the entry, since the exit may lack its input. */
static bool is_carried(const struct binder *binder, struct node_position position)
{
	return binder->at_entry &&
	       (traits_of(binder, position) & (NEEDS_EXIT | READS_TRUNCATED)) == READS_TRUNCATED;
}

/* Makes the entry's program compute a value of `bits` bits, and loads it. Returns its kind. */
static __attribute__((noinline)) unsigned put_carried(struct binder *binder,
						      struct node_position position, unsigned bits,
						      struct jump_label *unavailable)
{
	struct binder *entry = binder->at_entry;
	struct jump_label missing = { 0 }, stored = { 0 };
	entry->expr = binder->expr;
	entry->budget = binder->budget;
	entry->escape = binder->escape ? &missing : NULL;
	unsigned kind = put_value(entry, position, &missing);
	entry->escape = NULL;

	struct filter_instruction result = { OP_STORE_CARRIED,
					     position.reg,
					     .detail = true,
					     .size = bits,
					     .word = EXTRA_CARRIED * BANKS + BANK_EXTRAS,
					     .constant = binder->carried_bits,
					     .constant2 = binder->carried_count++ };
	binder->carried_bits += 1 + bits;
	put(entry, result, NULL);
	put(entry, (struct filter_instruction){ .opcode = OP_JUMP }, &stored);
	place_label(entry, &missing);
	result.detail = false;
	put(entry, result, NULL);
	place_label(entry, &stored);
	binder->budget = entry->budget;
	binder->failed |= entry->failed;

	result.opcode = OP_LOAD_CARRIED;
	put(binder, result, unavailable);
	return kind;
}

static unsigned put_field(struct binder *binder, struct node_position position,
			  struct jump_label *unavailable)
{
	bool indexed = position.node.op == EXPR_INDEX;
	struct node_position name = indexed ? descend(binder, position, position.node.left, 0) :
					      position;
	unsigned index = indexed ? put_value(binder,
					     descend(binder, position, position.node.right, 0),
					     unavailable) :
				   KIND_SIGNED;
	struct operand operand;
	if (index == KIND_FLOAT)
		return put_absent(binder, position, "an index must be an integer", unavailable);
	if (!find_operand(binder, name.node, &operand))
		return put_absent(binder, position, NULL, unavailable);
	if (operand.refusal)
		return put_absent(binder, name, operand.refusal, unavailable);
	if (is_text(&operand))
		return put_absent(binder, name, "text can only be compared with text", unavailable);
	if (indexed != (operand.type.shape != SHAPE_NUMBER))
		return put_absent(binder, name,
				  indexed ? "a number has no elements" : "an array needs an index",
				  unavailable);

	struct filter_instruction load = operand_instruction(
		indexed ? OP_LOAD_ELEMENT : OP_LOAD_NUMBER, position.reg, &operand);
	load.size = operand.type.size;
	load.detail = operand.type.is_signed;
	put(binder, load, indexed || operand.may_fail ? unavailable : NULL);
	if (operand.type.style == STYLE_FLOAT && operand.type.size == sizeof(float))
		put(binder,
		    (struct filter_instruction){ .opcode = OP_WIDEN_FLOAT, .reg = position.reg },
		    NULL);
	return kind_of(operand.type);
}

static void put_constant(struct binder *binder, unsigned reg, uint64_t value)
{
	put(binder, (struct filter_instruction){ OP_LOAD_CONSTANT, reg, .constant = value }, NULL);
}

/* If one of two operands is a float, converts the other to a float too. */
static void put_conversions(struct binder *binder, unsigned reg, unsigned kinds[2])
{
	for (unsigned i = 0; i < 2; i++) {
		if (kinds[i] == KIND_FLOAT || kinds[!i] != KIND_FLOAT)
			continue;
		put(binder,
		    (struct filter_instruction){
			    .opcode = OP_TO_FLOAT, .reg = reg + i, .detail = kinds[i] },
		    NULL);
		kinds[i] = KIND_FLOAT;
	}
}

static unsigned put_operation(struct binder *binder, struct node_position position,
			      struct jump_label *unavailable)
{
	enum expr_op op = position.node.op;
	bool is_unary = op == EXPR_NEGATE || op == EXPR_COMPLEMENT;
	unsigned kinds[2] = { put_value(binder, descend(binder, position, position.node.left, 0),
					unavailable),
			      KIND_SIGNED };
	if (is_unary) {
		put_constant(binder, position.reg + 1, -1);
		op = op == EXPR_NEGATE ? EXPR_MULTIPLY : EXPR_BIT_XOR;
	} else {
		kinds[1] = put_value(binder, descend(binder, position, position.node.right, 1),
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
	put(binder,
	    (struct filter_instruction){
		    .opcode = OP_ARITHMETIC, .reg = position.reg, .detail = kind, .size = op },
	    unavailable);
	return position.node.op == EXPR_NEGATE && kind == KIND_UNSIGNED ? KIND_SIGNED : kind;
}

static bool is_test(enum expr_op op)
{
	return op == EXPR_NOT || op >= EXPR_COMPARE;
}

/* Computes a node's value into the position's register, and returns the value's kind. */
static unsigned put_value(struct binder *binder, struct node_position position,
			  struct jump_label *unavailable)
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

	struct jump_label is_false = { 0 }, done = { 0 };
	put_test(binder, position, false, &is_false);
	put_constant(binder, position.reg, 1);
	put(binder, (struct filter_instruction){ .opcode = OP_JUMP }, &done);
	place_label(binder, &is_false);
	put_constant(binder, position.reg, 0);
	place_label(binder, &done);
	return KIND_SIGNED;
}

/* A comparison that is true for the outcomes in `orders`, and jumps if its truth equals `when`. */
struct comparison {
	struct node_position sides[2];
	unsigned orders;
	bool when;
	struct jump_label *target;
	struct jump_label *unavailable;
};

static unsigned jumping_orders(const struct comparison *comparison)
{
	return comparison->when ? comparison->orders : ANY_ORDER & ~comparison->orders;
}

static bool is_ordering(const struct comparison *comparison)
{
	return !(comparison->orders & LESS) != !(comparison->orders & GREATER);
}

/* Compares an integer field with the range from `low` to `high`, any of which counts as equal. */
static void put_range(struct binder *binder, const struct comparison *comparison,
		      const struct operand *operand, __int128 low, __int128 high)
{
	bool is_signed = kind_of(operand->type) == KIND_SIGNED;
	__int128 least = is_signed ? INT64_MIN : 0;
	__int128 most = is_signed ? (__int128)INT64_MAX : (__int128)UINT64_MAX;
	// Any set of orders selects one interval of numbers, or everything outside one interval.
	unsigned orders = jumping_orders(comparison);
	bool inside = (orders & (LESS | GREATER)) != (LESS | GREATER);
	orders = inside ? orders : ~orders;
	__int128 from = orders & LESS ? least : orders & EQUAL ? low : high + 1;
	__int128 to = orders & GREATER ? most : orders & EQUAL ? high : low - 1;
	from = from < least ? least : from;
	to = to > most ? most : to;

	struct filter_instruction range = operand_instruction(OP_TEST_RANGE, 0, operand);
	range.detail = inside == (from <= to);
	range.constant = (uint64_t)from;
	range.constant2 = from <= to ? (uint64_t)(to - from) : UINT64_MAX;
	put(binder, range, comparison->target);
}

/*
 * Returns the least integer that, as a double, is not below the double with these `bits` or, with
 * `or_equal`, is above it.
 */
static __int128 threshold(const struct operand *operand, uint64_t bits, bool or_equal)
{
	scoped_floats;
	volatile union {
		uint64_t bits;
		double real;
	} constant = { bits };
	bool is_signed = kind_of(operand->type) == KIND_SIGNED;
	volatile __int128 low = is_signed ? INT64_MIN : 0, high = low + UINT64_MAX + 1;
	while (low < high) {
		__int128 middle = low + ((high - low) >> 1);
		double value = is_signed ? (double)(int64_t)middle : (double)(uint64_t)middle;
		if (value < constant.real || (or_equal && value == constant.real))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Compares an enum with a pattern for its labels. For equality, any matching label counts. For an
 * ordering, the first one stands for them all.
 */
static void put_labels(struct binder *binder, const struct comparison *comparison,
		       const struct operand *operand)
{
	struct substring pattern = expr_node_text(binder->expr, comparison->sides[1].node);
	unsigned orders = jumping_orders(comparison);
	bool is_order = is_ordering(comparison);
	struct jump_label matched = { 0 };
	struct comparison each = { .orders = EQUAL,
				   .when = true,
				   .target = orders & EQUAL ? comparison->target : &matched };
	bool any = false;
	int64_t low, high;
	const char *name;
	for (size_t i = 0; operand->labels && !(any && is_order) &&
			   (name = binder->names->label_at(operand, i, &low, &high));
	     i++) {
		if (!text_matches(name, strlen(name), pattern.text, pattern.length))
			continue;
		any = true;
		if (operand->type.is_signed)
			put_range(binder, is_order ? comparison : &each, operand, low, high);
		else
			put_range(binder, is_order ? comparison : &each, operand, (uint64_t)low,
				  (uint64_t)high);
	}
	if (!any)
		put_absent(binder, comparison->sides[1],
			   operand->labels ? "the enum has no such label" : NULL,
			   comparison->unavailable);
	else if (!is_order && !(orders & EQUAL))
		put(binder, (struct filter_instruction){ .opcode = OP_JUMP }, comparison->target);
	place_label(binder, &matched);
}

static void put_text(struct binder *binder, struct node_position position,
		     const struct operand *operand, unsigned reg, struct jump_label *unavailable)
{
	if (position.node.op != EXPR_STRING) {
		struct filter_instruction load = operand_instruction(OP_LOAD_TEXT, reg, operand);
		load.detail = operand->type.shape == SHAPE_TEXT;
		put(binder, load, operand->may_fail ? unavailable : NULL);
		return;
	}
	struct substring text = expr_node_text(binder->expr, position.node);
	struct jump_label after = { 0 };
	put(binder, (struct filter_instruction){ OP_LOAD_LITERAL, reg, .constant = text.length },
	    &after);
	for (size_t at = 0; at < text.length; at += sizeof(struct filter_instruction)) {
		char *bytes = (char *)put(binder, (struct filter_instruction){ 0 }, NULL);
		for (size_t i = 0;
		     bytes && i < sizeof(struct filter_instruction) && at + i < text.length; i++)
			bytes[i] = text.text[at + i];
	}
	place_label(binder, &after);
}

/*
 * Compiles a comparison of a field with a constant, or of two texts, and returns true. Returns
 * false if the sides must be computed as numbers. Any constant is on the right.
 */
static bool put_field_comparison(struct binder *binder, const struct comparison *comparison)
{
	const struct node_position *left = &comparison->sides[0], *right = &comparison->sides[1];
	struct operand a = { 0 }, b = { 0 };
	bool has_a = find_operand(binder, left->node, &a),
	     has_b = find_operand(binder, right->node, &b);
	bool is_string = right->node.op == EXPR_STRING;
	bool a_is_integer = has_a && a.type.shape == SHAPE_NUMBER && a.type.style != STYLE_FLOAT;

	if ((has_a && a.refusal) || (has_b && b.refusal))
		return false;
	// A range test has only one jump, so a field that may be unreadable is loaded first.
	if (a_is_integer && a.may_fail && right->node.op <= EXPR_STRING)
		put(binder, operand_instruction(OP_LOAD_NUMBER, left->reg, &a),
		    comparison->unavailable);

	if (a_is_integer && right->node.op == EXPR_FLOAT) {
		put_range(binder, comparison, &a, threshold(&a, right->node.value, false),
			  threshold(&a, right->node.value, true) - 1);
	} else if (a_is_integer && right->node.op <= EXPR_UNSIGNED) {
		bool is_signed = is_ordering(comparison) ? right->node.op == EXPR_SIGNED :
							   kind_of(a.type) == KIND_SIGNED;
		__int128 value = is_signed ? (__int128)(int64_t)right->node.value :
					     (__int128)right->node.value;
		put_range(binder, comparison, &a, value, value);
	} else if (a_is_integer && a.type.style == STYLE_ENUM && is_string) {
		put_labels(binder, comparison, &a);
	} else if ((left->node.op == EXPR_NAME && !has_a && (is_string || has_b)) ||
		   (right->node.op == EXPR_NAME && !has_b && has_a)) {
		put_absent(binder, *left, NULL, comparison->unavailable);
	} else if (has_a && is_text(&a) && (is_string || (has_b && is_text(&b)))) {
		put_text(binder, *left, &a, left->reg, comparison->unavailable);
		put_text(binder, *right, &b, left->reg + 2, comparison->unavailable);
		put(binder,
		    (struct filter_instruction){ OP_COMPARE_TEXT, left->reg, is_string,
						 .constant = jumping_orders(comparison) },
		    comparison->target);
	} else {
		return false;
	}
	return true;
}

/*
 * Decides how a signed integer is read beside an unsigned one. They compare by their true values,
 * but a constant mask such as 1 << 63 has no sign of its own. Equality takes only the 64 bits if
 * either side is a constant or has a bitwise operator.
 */
static void choose_signedness(const struct binder *binder, const struct comparison *comparison,
			      unsigned kinds[2])
{
	int side = kinds[1] == KIND_SIGNED;
	if (kinds[side] != KIND_SIGNED || kinds[!side] != KIND_UNSIGNED)
		return;
	unsigned signed_traits = traits_of(binder, comparison->sides[side]);
	unsigned other = traits_of(binder, comparison->sides[!side]);
	bool has_constant = !(signed_traits & other & HAS_NAME);
	if (is_ordering(comparison) ? signed_traits == HAS_BITWISE :
				      has_constant || (signed_traits | other) & HAS_BITWISE)
		kinds[side] = KIND_UNSIGNED;
}

/*
 * Jumps to `target` if the comparison's result equals `when`. Any other node is compared with 0.
 * This is not inlined, so that its variables take no stack at each level of put_test().
 */
static __attribute__((noinline)) void put_comparison(struct binder *binder,
						     struct node_position position, bool when,
						     struct jump_label *target)
{
	struct jump_label is_false = { 0 };
	struct comparison comparison = { { position, { .reg = position.reg } },
					 ANY_ORDER & ~EQUAL,
					 when,
					 target,
					 binder->escape ? binder->escape :
					 when		? &is_false :
							  target };
	struct node_position *sides = comparison.sides;
	if (position.node.op == EXPR_COMPARE) {
		struct node_position left = descend(binder, position, position.node.left, 0);
		struct node_position right = descend(binder, position, position.node.right, 0);
		unsigned orders = position.node.detail;
		bool swap = left.node.op <= EXPR_STRING;
		sides[swap] = left;
		sides[!swap] = right;
		comparison.orders = !swap ? orders :
					    (orders & ~(LESS | GREATER)) |
						    (orders & LESS ? GREATER : 0) |
						    (orders & GREATER ? LESS : 0);
	}
	if (!put_field_comparison(binder, &comparison)) {
		sides[1].reg++;
		unsigned kinds[2];
		for (int i = 0; i < 2; i++)
			kinds[i] = put_value(binder, sides[i], comparison.unavailable);
		choose_signedness(binder, &comparison, kinds);
		put_conversions(binder, position.reg, kinds);
		put(binder,
		    (struct filter_instruction){ OP_COMPARE_NUMBERS, position.reg, kinds[0],
						 kinds[1],
						 .constant = jumping_orders(&comparison) },
		    target);
	}
	place_label(binder, &is_false);
}

static void put_strict(struct binder *binder, struct node_position position, bool when,
		       struct jump_label *target)
{
	struct jump_label is_false = { 0 };
	struct node_position inner = descend(binder, position, position.node.left, 0);
	// A missing name makes the whole false, even where evaluation would not reach it.
	struct binder trial = { binder->names, .expr = binder->expr, .budget = binder->budget };
	struct jump_label unused = { 0 };
	trial.escape = &unused;
	put_test(&trial, inner, when, &unused);
	binder->escape = when ? &is_false : target;
	if (trial.absent_count)
		put(binder, (struct filter_instruction){ .opcode = OP_JUMP }, binder->escape);
	put_test(binder, inner, when, target);
	binder->escape = NULL;
	place_label(binder, &is_false);
}

/* Jumps to `target` if the node's truth equals `when`, and otherwise goes on. */
static void put_test(struct binder *binder, struct node_position position, bool when,
		     struct jump_label *target)
{
	enum expr_op op = position.node.op;
	if (op > EXPR_STRICT || (op == EXPR_STRICT && binder->escape)) {
		binder->failed = true;
	} else if (is_test(op) && is_carried(binder, position)) {
		// A test can be unavailable only inside EXPR_STRICT.
		put_carried(binder, position, 1, binder->escape);
		put_constant(binder, position.reg + 1, when);
		put(binder,
		    (struct filter_instruction){ OP_COMPARE_NUMBERS, position.reg,
						 .constant = EQUAL },
		    target);
	} else if (op == EXPR_STRICT) {
		put_strict(binder, position, when, target);
	} else if (op == EXPR_NOT) {
		put_test(binder, descend(binder, position, position.node.left, 0), !when, target);
	} else if (op == EXPR_AND || op == EXPR_OR) {
		bool decisive = op == EXPR_OR;
		struct jump_label other = { 0 };
		put_test(binder, descend(binder, position, position.node.left, 0), decisive,
			 decisive == when ? target : &other);
		put_test(binder, descend(binder, position, position.node.right, 0), when, target);
		place_label(binder, &other);
	} else {
		put_comparison(binder, position, when, target);
	}
}

void binder_add(struct binder *binder, const struct expr *expr)
{
	struct jump_label accept = { 0 };
	binder->expr = expr;
	binder->budget = EXPR_TERMS_MAX;
	if (expr->node_count)
		put_test(binder,
			 descend(binder, (struct node_position){ 0 }, expr->node_count - 1, 0),
			 true, &accept);
	else
		put(binder, (struct filter_instruction){ .opcode = OP_JUMP }, &accept);
	resolve(binder, &accept, JUMP_ACCEPT);
}

struct expr_result binder_bind_value(struct binder *binder, const struct expr *expr)
{
	binder->expr = expr;
	binder->budget = EXPR_TERMS_MAX;
	struct node_position root =
		descend(binder, (struct node_position){ 0 }, expr->node_count - 1, 0);
	struct expr_result result = { EXPR_RESULT_VARLEN, .is_name = false };
	result.is_name = find_operand(binder, root.node, &result.operand);
	result.type = result.operand.type;
	if (result.is_name && result.type.shape != SHAPE_NUMBER)
		return result;

	struct jump_label unavailable = { 0 }, accept = { 0 };
	unsigned kind = put_value(binder, root, &unavailable);
	put(binder, (struct filter_instruction){ .opcode = OP_JUMP }, &accept);
	place_label(binder, &unavailable);
	resolve(binder, &accept, JUMP_ACCEPT);
	result.form = kind == KIND_ABSENT ? EXPR_RESULT_NONE : EXPR_RESULT_NUMBER;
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
		struct substring name = expr_node_text(expr, node);
		if (node.op == EXPR_NAME &&
		    (node.detail == NAME_EXIT ||
		     (node.detail == NAME_FIELD &&
		      (substring_equals(name, "duration") || substring_equals(name, "ret")))))
			return true;
	}
	return false;
}
