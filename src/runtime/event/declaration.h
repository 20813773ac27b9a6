/*
 * The text that weft.h makes of a declaration, such as "event.13.shop.order.u64.id":
 *
 *	(event | span) . LEVEL . PROVIDER . NAME { . [unwritten_] [fixedLENGTH_] TYPE . FIELD }
 *	refused . LEVEL . PROVIDER . (NAME | *) . REASON
 *
 * An unwritten field is for expressions, and is left out of traces. What is refused is never
 * emitted, and only tells the sessions that select it why.
 *
 * libweft shares this parser, so it allocates nothing and is safe in signal handlers.
 */
#pragma once

#include <stddef.h>

#include "runtime/event/field_type.h"

/* A field of a fixed length is so small that it is never cut. */
enum { DECLARED_FIELDS_MAX = 32, FIXED_BYTES_MAX = 1024 };

/* In the place of a label: its value ends a range, which the label before it begins. */
#define LABEL_RANGE_END "\001"

/* A part of a longer string. */
struct word {
	const char *text;
	size_t length;
};

static inline struct word word_of_string(const char *text)
{
	return (struct word){ text, __builtin_strlen(text) };
}

static inline bool word_equals(struct word word, const char *text)
{
	size_t i = 0;
	while (i < word.length && text[i] && word.text[i] == text[i])
		i++;
	return i == word.length && !text[i];
}

struct declaration {
	bool is_span;
	bool is_refused;
	int level;
	struct word provider;
	struct word name;
	unsigned field_count;
	struct field_type types[DECLARED_FIELDS_MAX];
	uint16_t lengths[DECLARED_FIELDS_MAX]; /* where they are fixed, or else 0 */
	uint32_t unwritten;		       /* a bit for each field */
	const char *fields;		       /* for declaration_next_field(); or the reason */
};

bool declaration_parse(const char *text, struct declaration *ret);
/* Reads the name of the next field, and moves on. */
struct word declaration_next_field(const char **fields);
/* The TYPE of a number, or of an array's elements. */
const char *declaration_number_name(struct field_type type);
