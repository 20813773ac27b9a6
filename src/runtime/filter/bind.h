/*
 * Checks an expression's types against an event type, and turns it into a program. libweft shares
 * this, so it allocates nothing, and is safe on an expression that is nonsense or is being
 * rewritten.
 *
 * A comparison that names a missing field, or whose types clash, is false.
 *
 * A pair may keep only a truncated copy of its entry's strings and arrays for its exit. The filter
 * at the exit is then split in two programs. One runs at the entry, on the whole fields, and
 * evaluates each largest part that reads such a field and needs nothing from the exit. The pair
 * carries those results to the other program, which runs at the exit.
 */
#pragma once

#include "runtime/event/declaration.h"
#include "runtime/filter/program.h"

struct operand {
	struct field_type type;
	enum bank bank;
	unsigned word;
	const void *labels;    /* for label_at; NULL if they are not known */
	bool may_fail;	       /* reading it, in the kernel */
	bool is_of_entry;      /* at a pair's exit: the field was kept from the entry */
	bool may_be_truncated; /* and the copy that was kept may be shorter than the field */
	const char *refusal;   /* why no expression can use it, or NULL */
};

/* How an event type answers to names. */
struct name_resolver {
	bool (*find)(const struct name_resolver *names, enum expr_scope scope, struct word name,
		     struct operand *ret);
	/* The label at an index, or NULL at the end. Indexes are asked for in order. */
	const char *(*label_at)(const struct operand *operand, size_t index, int64_t *low,
				int64_t *high);
};

/* Zero all but the first four. With no code, it only measures. */
struct binder {
	const struct name_resolver *names;
	struct program program;
	uint32_t capacity;

	/* To split the filter of a pair's exit, set this to a binder with the entry's names. */
	struct binder *at_entry;
	uint32_t carried_count;
	uint32_t carried_bits;

	const char *clash; /* the first, or NULL */
	unsigned clash_place;
	bool failed; /* the program is unusable */

	const struct expr *expr;
	unsigned budget;
	unsigned absent_count;
	struct jump_label *escape; /* inside EXPR_WHOLE, from what is unavailable */
};

/* Adds to the program: accept the event if this is true. */
void binder_add(struct binder *binder, const struct expr *expr);
/* What an expression gives. */
enum result_form {
	EXPR_GIVES_NOTHING,
	EXPR_GIVES_NUMBER,   /* which the program computes, unless it rejects the event */
	EXPR_GIVES_SEQUENCE, /* the operand itself, which is text or an array */
};

struct expr_result {
	enum result_form form;
	struct field_type type;
	bool is_name; /* the expression is the operand's alone */
	struct operand operand;
};

/* Makes the whole program, for program_compute(). */
struct expr_result binder_bind_value(struct binder *binder, const struct expr *expr);

/* Whether it names what only the exit of a pair has. */
bool expr_needs_exit(const struct expr *expr);
/* The text of a name or a string. */
struct word expr_word(const struct expr *expr, struct expr_node node);

/* Whether a name is true or false, which are constants unless a field is called so. */
bool expr_is_truth(const struct expr *expr, struct expr_node node);
