/*
 * The binder compiles an expression for one event type: it resolves the expression's names to
 * fields, checks their types, and writes a filter program (program.h). libweft shares this code, so
 * it allocates nothing, and is safe on a syntax tree that is malformed or that another process is
 * rewriting.
 *
 * A comparison is false if it names a field that the event lacks, or if it has a type error.
 *
 * A pair may save only a truncated copy of its entry's strings and arrays for its exit. The filter
 * at the exit is then split into two programs. One runs at the entry, on the whole fields, and
 * evaluates each largest subexpression that reads such a field and needs nothing from the exit. The
 * pair carries those results to the other program, which runs at the exit.
 */
#pragma once

#include "runtime/event/declaration.h"
#include "runtime/filter/program.h"

/* What a name in an expression stands for: its type, and where a program finds its value. */
struct operand {
	struct field_type type;
	enum bank bank;
	unsigned word; /* the index of the value's first word in its bank */
	/* An enum's labels, for the resolver's `label_at`; NULL if they are not known. */
	const void *labels;
	bool may_fail;	  /* reading the value can fail, as it can in the kernel and in probes */
	bool is_of_entry; /* the field was saved at a pair's entry, and is read at its exit */
	bool may_be_truncated; /* the saved copy may be shorter than the field */
	const char *refusal;   /* why no expression can use the field, or NULL */
};

/* The callbacks through which the binder looks up the names of one event type. */
struct name_resolver {
	/* Fills in `ret` for `name`. Returns false if the event type has no such name. */
	bool (*find)(const struct name_resolver *names, enum expr_scope scope,
		     struct substring name, struct operand *ret);
	/*
	 * Returns the name of an enum's label and stores the range of its values, or returns NULL
	 * after the last label. The binder asks for the indexes in order.
	 */
	const char *(*label_at)(const struct operand *operand, size_t index, int64_t *low,
				int64_t *high);
};

/*
 * The state of compiling one program. Set `names`, `program.code`, `capacity` and perhaps
 * `at_entry`, and zero the rest. If `program.code` is NULL, the binder only counts the instructions
 * in `program.length`, so that the caller can allocate them and bind again.
 */
struct binder {
	const struct name_resolver *names;
	struct filter_program program;
	uint32_t capacity; /* how many instructions `program.code` has room for */

	/*
	 * To split the filter of a pair's exit, set this to a second binder, which resolves the
	 * entry's names and receives the entry's program.
	 */
	struct binder *at_entry;
	/* How many results the entry's program computes for the exit's program. */
	uint32_t carried_count;
	uint32_t carried_bits; /* how many bits those results take when packed */

	const char *type_error;	    /* a message about the first type error, or NULL */
	unsigned type_error_offset; /* the byte offset of that error in the expression's text */
	bool failed; /* the program is unusable: it is too long, or the tree is malformed */

	const struct expr *expr;
	unsigned budget; /* how many more nodes may be visited, which bounds a malformed tree */
	unsigned absent_count; /* how many values were missing or of the wrong type */
	/*
	 * Where to jump when a value is unavailable, while compiling the operand of EXPR_STRICT,
	 * which any such value makes false. Otherwise it is NULL.
	 */
	struct jump_label *escape;
};

/*
 * Appends instructions that accept the event if `expr` is true. After several calls, the program
 * accepts an event if any of the expressions is true.
 */
void binder_add(struct binder *binder, const struct expr *expr);
/* How to get the value of an expression that binder_bind_value() has compiled. */
enum result_form {
	EXPR_RESULT_NONE, /* the expression has no value for this event type */
	/* The program computes a number, or rejects the event if there is none. */
	EXPR_RESULT_NUMBER,
	/* The value is text or an array, which the caller reads from the result's `operand`. */
	EXPR_RESULT_VARLEN,
};

struct expr_result {
	enum result_form form;
	struct field_type type;
	bool is_name; /* the expression is a single name, which `operand` describes */
	struct operand operand;
};

/* Compiles `expr` into a whole program that computes its value, for program_compute(). */
struct expr_result binder_bind_value(struct binder *binder, const struct expr *expr);

/* Returns whether `expr` names something that only the exit of a pair has, such as duration. */
bool expr_needs_exit(const struct expr *expr);
/* Returns the text of a name or string node. It is empty if the node points outside the text. */
struct substring expr_node_text(const struct expr *expr, struct expr_node node);

/*
 * Returns whether a node is the name `true` or `false`. Such a name is a constant, unless the event
 * has a field of that name.
 */
bool expr_is_boolean_name(const struct expr *expr, struct expr_node node);
