/*
 * The syntax tree of a filter or another expression. Its nodes hold no pointers, so that a recorder
 * can publish them in shared memory for applications. A release therefore never changes this layout
 * or these numbers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	EXPR_TEXT_MAX = 4096,
	EXPR_DEPTH_MAX = 32,
	/*
	 * The most names, constants and operators in an expression. An `in` test counts as the
	 * comparisons that it expands to.
	 */
	EXPR_TERMS_MAX = 512,
};

/*
 * The kinds of node: first the leaves, then the unary operators, and then the binary ones. Code
 * tests ranges of these values, so their order matters.
 */
enum expr_op {
	EXPR_SIGNED,
	EXPR_UNSIGNED,
	EXPR_FLOAT,
	EXPR_STRING, /* the text between the quotes, with its escapes still in it */
	EXPR_NAME,

	EXPR_NOT,
	EXPR_NEGATE,
	EXPR_COMPLEMENT,

	EXPR_INDEX,
	EXPR_ADD,
	EXPR_SUBTRACT,
	EXPR_MULTIPLY,
	EXPR_DIVIDE,
	EXPR_REMAINDER,
	EXPR_SHIFT_LEFT,
	EXPR_SHIFT_RIGHT,
	EXPR_BIT_AND,
	EXPR_BIT_XOR,
	EXPR_BIT_OR,
	EXPR_COMPARE,
	EXPR_AND,
	EXPR_OR,
	/*
	 * A unary operator: the result is its operand's, but false if any value inside the operand
	 * is unavailable. This is how LTTng evaluates a whole filter.
	 */
	EXPR_STRICT,
};

/*
 * The outcomes of comparing two values. A comparison operator is the set of outcomes for which it
 * is true, so <= is LESS | EQUAL.
 */
enum ordering { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8, ANY_ORDER = 15 };

/*
 * Where a name is looked up: among the event's fields, among its contexts, or among the fields of a
 * pair's entry or exit.
 */
enum expr_scope { NAME_FIELD, NAME_CONTEXT, NAME_ENTRY, NAME_EXIT };

struct expr_node {
	uint8_t op;	      /* the node's operator or operand, as an enum expr_op */
	uint8_t detail;	      /* a comparison's set of enum ordering, or a name's enum expr_scope */
	uint16_t text_offset; /* where the node begins in the expression's text, for messages */
	/*
	 * For an operator, `left` and `right` are the indexes of its operands, which are earlier
	 * nodes. For a name or a string, they are its offset and its length in the text.
	 */
	uint16_t left;
	uint16_t right;
	uint64_t value; /* a constant's bits */
};

/*
 * A borrowed view of an expression's nodes and text. The last node is the root. An expression with
 * no nodes is always true.
 */
struct expr {
	const struct expr_node *nodes;
	size_t node_count;
	const char *text;
	size_t text_size;
};
