/*
 * Binds expressions to a `struct event_type`, as a trace or an ELF note describes it. Readers use
 * this to evaluate filters, and commands use it to check filters before tracing starts.
 */
#pragma once

#include "event/type.h"
#include "rule/filter_parser.h"
#include "runtime/filter/bind.h"

/*
 * Looks up the names in an expression among the fields and contexts of one event type, and tells
 * the expression's compiler where their values will be. The compiled program reads field i from
 * words 2i and 2i + 1 of the array that typed_load_words() fills in. Strings are presented as text
 * with a length, so that they need no NUL.
 */
struct typed_resolver {
	struct name_resolver names;
	const struct event_type *type;
	uint64_t contexts; /* a CONTEXT_BIT() for each context that expressions may name */
};

/*
 * Returns a resolver that looks up names among the fields of `type`, and among the contexts that
 * such an event can have. To check an expression before any event type is known, pass NULL: the
 * resolver then knows no fields, but every context.
 */
struct typed_resolver typed_resolver(const struct event_type *type);

/*
 * Stores an event's field `values` in `words` for a filter program to read. Each field takes two
 * words: its number or the address of its data, and then its length. A list of strings becomes one
 * text with spaces between the strings, which is kept in `joined`.
 */
void typed_load_words(const struct event_type *type, const struct field_value *values,
		      uint64_t *words, struct text *joined);

/*
 * Returns the index of the field of `type` that `name` refers to, or -1. The name may be an alias
 * such as arg1. If `scope` is NAME_ENTRY or NAME_EXIT, only the fields of a pair's entry or of its
 * exit are searched.
 */
ptrdiff_t typed_find_field(const struct event_type *type, enum expr_scope scope,
			   struct substring name);

/*
 * Finds the mistakes in a filter that do not depend on the event type: an unknown context, or
 * constants and contexts whose types clash.
 */
struct error *filter_check(const struct filter *filter);

/* Returns an error if the filter names a field or a context that none of `types` has. */
struct error *filter_check_names(const struct filter *filter, const struct event_type *const *types,
				 size_t count);

/*
 * Returns an error if the types of the filter's operands clash on one of `types`, as when it
 * compares a string with a number. A clash is allowed if another of the types has the same fields
 * and no clash.
 */
struct error *filter_check_types(const struct filter *filter, const struct event_type *const *types,
				 size_t count);
