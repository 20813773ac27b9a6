/* Turns a comparison into instructions: of numbers, of text, or of an enum with its labels. */
#include <string.h>

#include "runtime/event/float_environment.h"
#include "runtime/filter/bind_parts.h"

struct comparison {
	struct node_position sides[2];
	unsigned orders;
	bool when;
	struct jumps *target;
	struct jumps *unavailable;
};

static unsigned jumping_orders(const struct comparison *comparison)
{
	return comparison->when ? comparison->orders : ANY_ORDER & ~comparison->orders;
}

static bool is_ordering(const struct comparison *comparison)
{
	return !(comparison->orders & LESS) != !(comparison->orders & GREATER);
}

/* A field against the numbers from low to high, which are all equal to it. */
static void put_range(struct binder *binder, const struct comparison *comparison,
		      const struct operand *operand, __int128 low, __int128 high)
{
	bool is_signed = kind_of(operand->type) == KIND_SIGNED;
	__int128 least = is_signed ? INT64_MIN : 0;
	__int128 most = is_signed ? (__int128)INT64_MAX : (__int128)UINT64_MAX;
	// Any set of orders is one stretch of numbers, or all but one.
	unsigned orders = jumping_orders(comparison);
	bool inside = (orders & (LESS | GREATER)) != (LESS | GREATER);
	orders = inside ? orders : ~orders;
	__int128 from = orders & LESS ? least : orders & EQUAL ? low : high + 1;
	__int128 to = orders & GREATER ? most : orders & EQUAL ? high : low - 1;
	from = from < least ? least : from;
	to = to > most ? most : to;

	struct instruction range = reading(DO_RANGE, 0, operand);
	range.detail = inside == (from <= to);
	range.constant = (uint64_t)from;
	range.span = from <= to ? (uint64_t)(to - from) : UINT64_MAX;
	binder_put(binder, range, comparison->target);
}

/* The least integer that as a float is not below a constant or, with or_equal, is above it. */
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

/* Several labels may match. For an order, the first stands for them all. */
static void put_labels(struct binder *binder, const struct comparison *comparison,
		       const struct operand *operand)
{
	struct word pattern = expr_word(binder->expr, comparison->sides[1].node);
	unsigned orders = jumping_orders(comparison);
	bool is_order = is_ordering(comparison);
	struct jumps matched = { 0 };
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
		binder_put(binder, (struct instruction){ .opcode = DO_JUMP }, comparison->target);
	binder_place(binder, &matched);
}

static void put_text(struct binder *binder, struct node_position position,
		     const struct operand *operand, unsigned reg, struct jumps *unavailable)
{
	if (position.node.op != EXPR_STRING) {
		struct instruction load = reading(DO_TEXT, reg, operand);
		load.detail = operand->type.shape == SHAPE_TEXT;
		binder_put(binder, load, operand->may_fail ? unavailable : NULL);
		return;
	}
	struct word text = expr_word(binder->expr, position.node);
	struct jumps after = { 0 };
	binder_put(binder, (struct instruction){ DO_LITERAL, reg, .constant = text.length },
		   &after);
	for (size_t at = 0; at < text.length; at += sizeof(struct instruction)) {
		char *bytes = (char *)binder_put(binder, (struct instruction){ 0 }, NULL);
		for (size_t i = 0; bytes && i < sizeof(struct instruction) && at + i < text.length;
		     i++)
			bytes[i] = text.text[at + i];
	}
	binder_place(binder, &after);
}

/* Takes the comparisons that are not of two computed numbers. Any constant is on the right. */
static bool put_special(struct binder *binder, const struct comparison *comparison)
{
	const struct node_position *left = &comparison->sides[0], *right = &comparison->sides[1];
	struct operand a = { 0 }, b = { 0 };
	bool has_a = binder_find(binder, left->node, &a),
	     has_b = binder_find(binder, right->node, &b);
	bool is_string = right->node.op == EXPR_STRING;
	bool a_is_integer = has_a && a.type.shape == SHAPE_NUMBER && a.type.style != STYLE_FLOAT;

	if ((has_a && a.refusal) || (has_b && b.refusal))
		return false;
	// A range has only one way to jump, so reading is tried first.
	if (a_is_integer && a.may_fail && right->node.op <= EXPR_STRING)
		binder_put(binder, reading(DO_LOAD, left->reg, &a), comparison->unavailable);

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
		binder_put(binder,
			   (struct instruction){ DO_MATCH, left->reg, is_string,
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
static void settle_signs(const struct binder *binder, const struct comparison *comparison,
			 unsigned kinds[2])
{
	int side = kinds[1] == KIND_SIGNED;
	if (kinds[side] != KIND_SIGNED || kinds[!side] != KIND_UNSIGNED)
		return;
	unsigned own = traits_of(binder, comparison->sides[side]);
	unsigned other = traits_of(binder, comparison->sides[!side]);
	bool has_constant = !(own & other & HAS_NAME);
	if (is_ordering(comparison) ? own == HAS_BITWISE :
				      has_constant || (own | other) & HAS_BITWISE)
		kinds[side] = KIND_UNSIGNED;
}

void put_comparison(struct binder *binder, struct node_position position, bool when,
		    struct jumps *target)
{
	struct jumps is_false = { 0 };
	struct comparison comparison = { { position, { .reg = position.reg } },
					 ANY_ORDER & ~EQUAL,
					 when,
					 target,
					 binder->escape ? binder->escape :
					 when		? &is_false :
							  target };
	struct node_position *sides = comparison.sides;
	if (position.node.op == EXPR_COMPARE) {
		struct node_position left = binder_descend(binder, position, position.node.left, 0);
		struct node_position right =
			binder_descend(binder, position, position.node.right, 0);
		unsigned orders = position.node.detail;
		bool swap = left.node.op <= EXPR_STRING;
		sides[swap] = left;
		sides[!swap] = right;
		comparison.orders = !swap ? orders :
					    (orders & ~(LESS | GREATER)) |
						    (orders & LESS ? GREATER : 0) |
						    (orders & GREATER ? LESS : 0);
	}
	if (!put_special(binder, &comparison)) {
		sides[1].reg++;
		unsigned kinds[2];
		for (int i = 0; i < 2; i++)
			kinds[i] = put_value(binder, sides[i], comparison.unavailable);
		settle_signs(binder, &comparison, kinds);
		put_conversions(binder, position.reg, kinds);
		binder_put(binder,
			   (struct instruction){ DO_COMPARE, position.reg, kinds[0], kinds[1],
						 .constant = jumping_orders(&comparison) },
			   target);
	}
	binder_place(binder, &is_false);
}
