/*
 * The text that weft.h makes of a declaration, such as "event.13.shop.order.u64.id":
 *
 *	(event | span) . LEVEL . PROVIDER . NAME { . TYPE . FIELD }
 *
 * libweft shares this parser, so it allocates nothing and is safe in signal handlers.
 */
#pragma once

#include <stddef.h>

#include "event/field.h"

enum { DECLARED_FIELDS_MAX = 16 };

/* A part of a longer string. */
struct word {
	const char *text;
	size_t length;
};

struct declaration {
	bool is_span;
	int level;
	struct word provider;
	struct word name;
	unsigned field_count;
	struct field_type types[DECLARED_FIELDS_MAX];
	const char *fields; /* for declaration_next_field() */
};

bool declaration_parse(const char *text, struct declaration *ret);
/* Reads the name of the next field, and moves on. */
struct word declaration_next_field(const char **fields);
/* The TYPE of a number, or of an array's elements. */
const char *declaration_number_name(struct field_type type);
