#include "rule/filter_parser.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/units.h"

/* After the first error, `at` moves to the end of the text, so that every parsing loop stops. */
struct parser {
	struct filter *filter;
	const char *at;
	unsigned nesting;
	struct error *err;
};

/* A parsed subexpression: the index of its root node, and its depth and size. */
struct term {
	uint16_t node;
	unsigned depth;
	unsigned terms;
};

enum {
	PRECEDENCE_OR = 1,
	PRECEDENCE_AND,
	PRECEDENCE_EQUALITY,
	PRECEDENCE_ORDER,
	PRECEDENCE_UNARY = 11
};

/*
 * An operator comes before any that is a prefix of it. Unlike in C, the bitwise operators bind more
 * tightly than comparisons.
 */
static const struct binary_operator {
	char text[3];
	uint8_t precedence;
	uint8_t op;
	uint8_t orders;
} binary_operators[] = {
	{ "||", PRECEDENCE_OR, EXPR_OR, 0 },
	{ "&&", PRECEDENCE_AND, EXPR_AND, 0 },
	{ "==", PRECEDENCE_EQUALITY, EXPR_COMPARE, EQUAL },
	{ "!=", PRECEDENCE_EQUALITY, EXPR_COMPARE, ANY_ORDER & ~EQUAL },
	{ "in", PRECEDENCE_EQUALITY, EXPR_COMPARE, EQUAL },
	{ "<<", 8, EXPR_SHIFT_LEFT, 0 },
	{ ">>", 8, EXPR_SHIFT_RIGHT, 0 },
	{ "<=", PRECEDENCE_ORDER, EXPR_COMPARE, LESS | EQUAL },
	{ ">=", PRECEDENCE_ORDER, EXPR_COMPARE, GREATER | EQUAL },
	{ "<", PRECEDENCE_ORDER, EXPR_COMPARE, LESS },
	{ ">", PRECEDENCE_ORDER, EXPR_COMPARE, GREATER },
	{ "|", 5, EXPR_BIT_OR, 0 },
	{ "^", 6, EXPR_BIT_XOR, 0 },
	{ "&", 7, EXPR_BIT_AND, 0 },
	{ "+", 9, EXPR_ADD, 0 },
	{ "-", 9, EXPR_SUBTRACT, 0 },
	{ "*", 10, EXPR_MULTIPLY, 0 },
	{ "/", 10, EXPR_DIVIDE, 0 },
	{ "%", 10, EXPR_REMAINDER, 0 },
};

static struct term parse_precedence(struct parser *parser, unsigned precedence);

struct error *filter_error_at(const struct filter *filter, size_t offset, struct error *err)
{
	size_t start = offset;
	while (start && filter->text.data[start - 1])
		start--;
	const char *source = filter->text.data + start;
	err->usage = true;
	return error_context(err, "in %s'%.200s%s', at column %zu",
			     filter->is_value ? "" : "the filter ", source,
			     strlen(source) > 200 ? "..." : "", offset - start + 1);
}

static uint16_t offset_of(const struct parser *parser, const char *at)
{
	return at - parser->filter->text.data;
}

static void fail_at(struct parser *parser, const char *at, struct error *err)
{
	error_keep_first(&parser->err, filter_error_at(parser->filter, offset_of(parser, at), err));
	parser->at += strlen(parser->at);
}

static const char *peek(struct parser *parser)
{
	for (;;) {
		const char *at = parser->at += strspn(parser->at, " \t\r\n");
		if (at[0] != '/' || (at[1] != '*' && at[1] != '/'))
			return at;
		const char *end = at[1] == '*' ? strstr(at + 2, "*/") : strchrnul(at, '\n');
		if (end)
			parser->at = at[1] == '*' ? end + 2 : end;
		else
			fail_at(parser, at,
				error_new("the comment does not end; close it with */"));
	}
}

static bool accept(struct parser *parser, char symbol)
{
	bool found = *peek(parser) == symbol;
	parser->at += found;
	return found;
}

static void expect(struct parser *parser, char symbol)
{
	if (!accept(parser, symbol))
		fail_at(parser, parser->at, error_new("expected '%c'", symbol));
}

/* Adds a node for the source at `at`. `left` and `right` are NULL for operands that it lacks. */
static struct term add_node(struct parser *parser, const char *at, struct expr_node node,
			    const struct term *left, const struct term *right)
{
	struct filter *filter = parser->filter;
	struct term term = {
		.node = filter->node_count,
		.depth = 1 + MAX(left ? left->depth : 0, right ? right->depth : 0),
		.terms = 1 + (left ? left->terms : 0) + (right ? right->terms : 0),
	};
	// A long string counts as more terms, since each comparison with it copies it to the
	// program.
	term.terms += node.op == EXPR_STRING ? node.right / 64 : 0;
	if (term.depth > EXPR_DEPTH_MAX)
		fail_at(parser, at,
			error_new("the expression nests more than %d deep", EXPR_DEPTH_MAX));
	if (term.terms > EXPR_TERMS_MAX)
		fail_at(parser, at,
			error_new("a rule's filters may have at most %d terms", EXPR_TERMS_MAX));
	node.text_offset = offset_of(parser, at);
	node.left = left ? left->node : node.left;
	node.right = right ? right->node : node.right;
	*array_push(filter->nodes, filter->node_count) = node;
	return term;
}

static bool is_name_part(char c)
{
	return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static bool read_with_unit(const char *word, uint64_t *ret)
{
	struct error *err = size_parse(word, ret);
	if (err) {
		error_destroy(err);
		err = duration_parse(word, ret);
	}
	error_destroy(err);
	return !err;
}

static struct term parse_number(struct parser *parser)
{
	const char *start = parser->at;
	char *integer_end, *float_end;
	double real = strtod(start, &float_end);
	errno = 0;
	struct expr_node node = { .value = strtoull(start, &integer_end, 0) };
	bool is_float = memchr(start, '.', float_end - start) ||
			(float_end > integer_end && !isdigit((unsigned char)*integer_end));
	const char *suffix = is_float ? float_end : integer_end;
	for (parser->at = suffix; is_name_part(*parser->at);)
		parser->at++;

	scoped_free char *word = xstrndup(start, parser->at - start);
	if (suffix + strspn(suffix, is_float ? "fFlL" : "uUlL") != parser->at) {
		if (isdigit((unsigned char)*suffix) || !read_with_unit(word, &node.value))
			fail_at(parser, start,
				error_new("'%s' is not a number; the units are ns, us, ms, s, m, "
					  "h, k, M and G",
					  word));
	} else if (is_float) {
		real = *suffix == 'f' || *suffix == 'F' ? (float)real : real;
		memcpy(&node.value, &real, sizeof(real));
		node.op = EXPR_FLOAT;
	} else if (errno) {
		fail_at(parser, start, error_new("%s does not fit 64 bits", word));
	} else if (node.value > INT64_MAX) {
		node.op = EXPR_UNSIGNED;
	}
	return add_node(parser, start, node, NULL, NULL);
}

static struct term parse_string(struct parser *parser)
{
	const char *quote = parser->at += *parser->at == 'L';
	const char *end = quote + 1;
	for (; *end && *end != *quote; end++) {
		if (*end == '\\' && end[1] && strchr("\\*\"'", end[1]))
			end++;
		else if (*end == '\\')
			fail_at(parser, end, error_new("only \\, * and quotes can be escaped"));
	}
	if (!*end)
		fail_at(parser, quote, error_new("the string does not end; add the closing quote"));
	if (!parser->err)
		parser->at = end + 1;
	struct expr_node node = { EXPR_STRING, .left = offset_of(parser, quote + 1),
				  .right = end - quote - 1 };
	return add_node(parser, quote, node, NULL, NULL);
}

static struct term parse_name(struct parser *parser)
{
	static const char *const prefixes[] = {
		[NAME_CONTEXT] = "$ctx.", [NAME_ENTRY] = "$entry.", [NAME_EXIT] = "$exit."
	};
	const char *start = parser->at;
	struct expr_node node = { .op = EXPR_NAME };
	for (size_t scope = NAME_CONTEXT; scope < COUNT_OF(prefixes); scope++) {
		if (strncmp(start, prefixes[scope], strlen(prefixes[scope])) == 0) {
			node.detail = scope;
			parser->at += strlen(prefixes[scope]);
		}
	}
	node.left = offset_of(parser, parser->at);
	while (is_name_part(*parser->at) || (*parser->at == '.' && is_name_part(parser->at[1])))
		parser->at++;
	node.right = offset_of(parser, parser->at) - node.left;
	if (!node.right)
		fail_at(parser, start,
			error_new(*start == '$' ? "expected $ctx.NAME, $entry.NAME or $exit.NAME" :
						  "expected a name, a number or a string"));
	struct term name = add_node(parser, start, node, NULL, NULL);

	const char *bracket = peek(parser);
	if (!accept(parser, '['))
		return name;
	struct term index = parse_precedence(parser, PRECEDENCE_OR);
	expect(parser, ']');
	return add_node(parser, bracket, (struct expr_node){ .op = EXPR_INDEX }, &name, &index);
}

static struct term parse_operand(struct parser *parser)
{
	const char *at = peek(parser);
	if (accept(parser, '(')) {
		struct term term = parse_precedence(parser, PRECEDENCE_OR);
		expect(parser, ')');
		return term;
	}
	if (isdigit((unsigned char)at[*at == '.']))
		return parse_number(parser);
	if (at[*at == 'L'] == '"' || at[*at == 'L'] == '\'')
		return parse_string(parser);
	if (!*at || !strchr("+-!~", *at))
		return parse_name(parser);

	parser->at++;
	struct term operand = parse_precedence(parser, PRECEDENCE_UNARY);
	struct expr_node *inner = &parser->filter->nodes[operand.node];
	if (*at == '-' && (inner->op == EXPR_SIGNED || inner->op == EXPR_UNSIGNED)) {
		if (inner->op == EXPR_UNSIGNED && inner->value - 1 > INT64_MAX)
			fail_at(parser, at, error_new("the number does not fit 64 bits"));
		// Fold the sign into the constant, so that comparing with it stays one instruction.
		*inner = (struct expr_node){ EXPR_SIGNED, .text_offset = offset_of(parser, at),
					     .value = -inner->value };
		return operand;
	}
	if (*at == '-' && inner->op == EXPR_FLOAT) {
		inner->value ^= UINT64_C(1) << 63;
		return operand;
	}
	uint8_t op = *at == '!' ? EXPR_NOT : *at == '-' ? EXPR_NEGATE : EXPR_COMPLEMENT;
	return *at == '+' ? operand :
			    add_node(parser, at, (struct expr_node){ .op = op }, &operand, NULL);
}

static const struct binary_operator *peek_binary(struct parser *parser)
{
	const char *at = peek(parser);
	for (const struct binary_operator *binary = binary_operators;
	     binary < binary_operators + COUNT_OF(binary_operators); binary++)
		if (strncmp(at, binary->text, strlen(binary->text)) == 0 &&
		    !(*at == 'i' && is_name_part(at[2])))
			return binary;
	return NULL;
}

/* Joins `terms` with `op` in a balanced tree, so that a long list does not nest deeply. */
static struct term join(struct parser *parser, const char *at, enum expr_op op,
			const struct term *terms, size_t count)
{
	if (count == 1)
		return *terms;
	struct term left = join(parser, at, op, terms, count / 2);
	struct term right = join(parser, at, op, terms + count / 2, count - count / 2);
	return add_node(parser, at, (struct expr_node){ .op = op }, &left, &right);
}

static struct term parse_in_list(struct parser *parser, const char *at, struct term subject)
{
	scoped_free struct term *tests = NULL;
	size_t count = 0;
	expect(parser, '(');
	do {
		const char *start = peek(parser);
		struct term choice = parse_precedence(parser, PRECEDENCE_OR);
		struct expr_node node = { .op = EXPR_COMPARE, .detail = EQUAL };
		*array_push(tests, count) = add_node(parser, start, node, &subject, &choice);
	} while (accept(parser, ','));
	expect(parser, ')');
	return join(parser, at, EXPR_OR, tests, count);
}

static struct term parse_chain(struct parser *parser, const char *at,
			       const struct binary_operator *binary, struct term first)
{
	scoped_free struct term *terms = NULL;
	size_t count = 0;
	*array_push(terms, count) = first;
	for (;; parser->at += strlen(binary->text)) {
		struct term next = parse_precedence(parser, binary->precedence + 1);
		*array_push(terms, count) = next;
		if (peek_binary(parser) != binary)
			return join(parser, at, binary->op, terms, count);
	}
}

/* As in LTTng, < and > accept a string only if it has no wildcard before its last character. */
static void refuse_ordered_pattern(struct parser *parser, struct term term)
{
	struct expr_node node = parser->filter->nodes[term.node];
	const char *text = parser->filter->text.data;
	for (size_t i = 0; !parser->err && node.op == EXPR_STRING && i + 1 < node.right; i++) {
		if (text[node.left + i] == '\\')
			i++;
		else if (text[node.left + i] == '*')
			fail_at(parser, text + node.text_offset,
				error_new("a pattern can only be compared with == or !=; write \\* "
					  "for a star itself"));
	}
}

/* Parses an expression of the operators whose precedence is at least `precedence`. */
static struct term parse_precedence(struct parser *parser, unsigned precedence)
{
	// Parentheses add no nodes, so the recursion needs a limit of its own. It is larger than
	// the tree's, since each level of parentheses may recurse for several precedences.
	if (++parser->nesting > 4 * EXPR_DEPTH_MAX)
		fail_at(parser, parser->at,
			error_new("the expression nests more than %d deep", EXPR_DEPTH_MAX));
	struct term left = parse_operand(parser);
	for (const struct binary_operator *binary;
	     (binary = peek_binary(parser)) && binary->precedence >= precedence;) {
		const char *at = parser->at;
		parser->at += strlen(binary->text);
		if (*at == 'i') {
			left = parse_in_list(parser, at, left);
		} else if (binary->precedence <= PRECEDENCE_AND) {
			left = parse_chain(parser, at, binary, left);
		} else {
			struct term right = parse_precedence(parser, binary->precedence + 1);
			if (binary->precedence == PRECEDENCE_ORDER) {
				refuse_ordered_pattern(parser, left);
				refuse_ordered_pattern(parser, right);
			}
			struct expr_node node = { .op = binary->op, .detail = binary->orders };
			left = add_node(parser, at, node, &left, &right);
		}
	}
	parser->nesting--;
	return left;
}

struct error *filter_add(struct filter *filter, const char *source)
{
	size_t start = filter->text.length;
	if (start + strlen(source) >= EXPR_TEXT_MAX)
		return error_usage("a rule's filters may have at most %d bytes", EXPR_TEXT_MAX - 1);
	text_add(&filter->text, source, strlen(source) + 1);
	struct parser parser = { .filter = filter, .at = filter->text.data + start };
	struct term earlier = { filter->node_count - 1, filter->depth, filter->terms };
	struct term root = parse_precedence(&parser, PRECEDENCE_OR);
	if (*peek(&parser))
		fail_at(&parser, parser.at,
			error_new(*parser.at == '=' ? "write == to compare" :
						      "expected an operator, such as == or &&"));
	if (start)
		root = add_node(&parser, filter->text.data + start,
				(struct expr_node){ .op = EXPR_AND }, &earlier, &root);
	filter->depth = root.depth;
	filter->terms = root.terms;
	return parser.err;
}

struct error *filter_make_strict(struct filter *filter)
{
	struct parser parser = { .filter = filter, .at = filter->text.data };
	struct term all = { filter->node_count - 1, filter->depth, filter->terms };
	all = add_node(&parser, parser.at, (struct expr_node){ .op = EXPR_STRICT }, &all, NULL);
	filter->depth = all.depth;
	filter->terms = all.terms;
	return parser.err;
}

void filter_copy(struct filter *into, const struct filter *from)
{
	*into = (struct filter){ .depth = from->depth, .terms = from->terms };
	text_add(&into->text, from->text.data, from->text.length);
	for (size_t i = 0; i < from->node_count; i++)
		*array_push(into->nodes, into->node_count) = from->nodes[i];
}

void filter_destroy(struct filter *filter)
{
	free(filter->nodes);
	text_destroy(&filter->text);
}

struct expr filter_expr(const struct filter *filter)
{
	return (struct expr){ filter->nodes, filter->node_count, filter->text.data,
			      filter->text.length };
}
