/*
 * Parses a declaration: the line of text into which weft.h turns an event's name, level and fields,
 * such as "event.13.shop.order.u64.id". The grammar is:
 *
 *	(event | span) . LEVEL . PROVIDER . NAME { . [unwritten_] [fixedLENGTH_] TYPE . FIELD }
 *	refused . LEVEL . PROVIDER . (NAME | *) . REASON
 *
 * An unwritten field can be used in expressions, and is left out of traces. A refused event is one
 * that weft cannot record. It is never emitted, and is declared only to give the reason to the
 * recorders that select it.
 *
 * libweft uses this parser, so it allocates nothing and is safe in signal handlers.
 */
#pragma once

#include <stddef.h>

#include "runtime/event/field_type.h"

/* A field of a fixed length takes at most FIXED_BYTES_MAX bytes, so that it is never truncated. */
enum { DECLARED_FIELDS_MAX = 32, FIXED_BYTES_MAX = 1024 };

/*
 * The name of a pseudo-label in an enum's list of labels. Its value is the end of a range, which
 * begins at the value of the label before it.
 */
#define LABEL_RANGE_END "\001"

/* A part of a longer string. The text is borrowed, and need not end with a NUL. */
struct substring {
	const char *text;
	size_t length;
};

static inline struct substring substring_of(const char *text)
{
	return (struct substring){ text, __builtin_strlen(text) };
}

static inline bool substring_equals(struct substring substring, const char *text)
{
	size_t i = 0;
	while (i < substring.length && text[i] && substring.text[i] == text[i])
		i++;
	return i == substring.length && !text[i];
}

/* A parsed declaration. It points into the text from which it was parsed. */
struct declaration {
	bool is_span;
	bool is_refused;
	int level;
	struct substring provider;
	struct substring name;
	unsigned field_count;
	struct field_type types[DECLARED_FIELDS_MAX];
	/* Each field's number of elements (bytes, for text) if that is fixed, or else 0. */
	uint16_t lengths[DECLARED_FIELDS_MAX];
	uint32_t unwritten; /* a bit for each field that is unwritten */
	/* The text of the fields, for declaration_next_field(). For a refused event, the reason. */
	const char *fields;
};

/* Returns false if `text` is malformed. */
bool declaration_parse(const char *text, struct declaration *ret);
/* Returns the name of the field at `*fields`, and advances `*fields` to the next field. */
struct substring declaration_next_field(const char **fields);
/* Returns how a declaration spells a number's type or an array's element type, such as "u32". */
const char *declaration_number_name(struct field_type type);
