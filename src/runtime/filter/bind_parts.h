/* What bind.c shares with bind_compare.c, which binds the comparisons. */
#pragma once

#include "runtime/filter/bind.h"

/* The kinds of program.h, and one for what has no value and so suits any operator. */
enum { KIND_ABSENT = KIND_FLOAT + 1 };

/* The jumps to a place that is not yet known, chained through their targets. */
struct jumps {
	uint16_t last; /* the latest jump, plus 1 */
};

/* Where a node is, and the first register that it may use. Each level takes at most one more. */
struct node_position {
	struct expr_node node;
	unsigned depth;
	unsigned reg;
};

/* What a part of an expression contains. */
enum trait { HAS_NAME = 1, HAS_BITWISE = 2, NEEDS_EXIT = 4, READS_TRUNCATED = 8 };

static inline struct instruction reading(enum opcode opcode, unsigned reg,
					 const struct operand *operand)
{
	return (struct instruction){ opcode, reg, .word = operand->word * BANKS + operand->bank };
}

static inline bool is_text(const struct operand *operand)
{
	return operand->type.shape == SHAPE_STRING || operand->type.shape == SHAPE_TEXT;
}

/* Narrower unsigned numbers count as signed, so that a difference can be negative. */
static inline unsigned kind_of(struct field_type type)
{
	return type.style == STYLE_FLOAT	 ? KIND_FLOAT :
	       type.size == 8 && !type.is_signed ? KIND_UNSIGNED :
						   KIND_SIGNED;
}

/* Returns the site of a parent's operand, whose first register is higher by more. */
struct node_position binder_descend(struct binder *binder, struct node_position parent,
				    unsigned index, unsigned more);
/* Returns false if the node is not a name that the event has. */
bool binder_find(struct binder *binder, struct expr_node node, struct operand *ret);
unsigned traits_of(const struct binder *binder, struct node_position position);

/* Appends an instruction. Returns it, or NULL while measuring. target may be NULL. */
struct instruction *binder_put(struct binder *binder, struct instruction instruction,
			       struct jumps *target);
/* Makes the jumps lead to the next instruction. */
void binder_place(struct binder *binder, struct jumps *label);

/* Computes a node's value into the site's register, and returns its kind. */
unsigned put_value(struct binder *binder, struct node_position position, struct jumps *unavailable);
/* Stands in for a value that cannot be had. why is NULL for a field that is only missing. */
unsigned put_absent(struct binder *binder, struct node_position position, const char *why,
		    struct jumps *unavailable);
/* Where one of two operands is a float, makes the other one too. */
void put_conversions(struct binder *binder, unsigned reg, unsigned kinds[2]);
/* Jumps if the comparison's truth is when. Any other node is compared with 0. */
void put_comparison(struct binder *binder, struct node_position position, bool when,
		    struct jumps *target);
