/*
 * A parsed expression. It holds no pointer, so that a recorder can post it for applications, which
 * makes this layout one of those that a release never changes.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	EXPR_TEXT_MAX = 4096,
	EXPR_DEPTH_MAX = 32,
	EXPR_TERMS_MAX = 512, /* names, constants and operators, with each `in` written out */
};

enum expr_op {
	EXPR_SIGNED,
	EXPR_UNSIGNED,
	EXPR_FLOAT,
	EXPR_STRING, /* the text between its quotes, with its escapes */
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
	EXPR_WHOLE, /* its operand, or false if any part of that is unavailable, as in LTTng */
};

/* How two values can stand. A comparison is the set of these for which it is true. */
enum ordering { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8, ANY_ORDER = 15 };

enum expr_scope { NAME_FIELD, NAME_CONTEXT, NAME_ENTRY, NAME_EXIT };

struct expr_node {
	uint8_t op;
	uint8_t detail; /* a comparison's orders, or a name's scope */
	uint16_t place; /* in the text */
	uint16_t
		left; /* earlier nodes; for a name or a string, its offset and length in the text */
	uint16_t right;
	uint64_t value;
};

/* The last node is the root. With no nodes it is always true. */
struct expr {
	const struct expr_node *nodes;
	size_t node_count;
	const char *text;
	size_t text_size;
};
