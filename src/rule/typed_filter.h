/* Filters on event types as traces and ELF notes describe them. */
#pragma once

#include "event/type.h"
#include "rule/filter_parser.h"
#include "runtime/filter/bind.h"

/* Field i is words 2i and 2i + 1 of BANK_FIELDS, and a string is counted like text. */
struct typed_resolver {
	struct name_resolver names;
	const struct event_type *type;
	uint64_t contexts;
};

struct typed_resolver typed_resolver(const struct event_type *type);

/* A list of strings is text with spaces between them, which is kept in joined. */
void typed_words(const struct event_type *type, const struct value *values, uint64_t *words,
		 struct text *joined);

/* The index of the field that a name stands for, or -1. */
ptrdiff_t typed_find(const struct event_type *type, enum expr_scope scope, struct word name);

/* What is wrong with a filter whatever it is used on. */
struct error *filter_check(const struct filter *filter);
/* A name that none of these types has, or types that clash on all those that have the names. */
struct error *filter_check_names(const struct filter *filter, const struct event_type *const *types,
				 size_t count);
struct error *filter_check_types(const struct filter *filter, const struct event_type *const *types,
				 size_t count);
