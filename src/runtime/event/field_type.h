/* The types of event fields, and the phases and levels of events. libweft shares this header. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How a field's value is laid out. A counted field has its length stored beside it. */
enum field_shape {
	SHAPE_NUMBER,
	SHAPE_STRING,  /* characters that end at a NUL */
	SHAPE_TEXT,    /* counted characters */
	SHAPE_BYTES,   /* counted bytes */
	SHAPE_ARRAY,   /* counted numbers */
	SHAPE_STRINGS, /* a list of strings, as counted bytes that include each NUL */
	SHAPE_MISSING, /* a string that takes the place of a value that could not be read */
};

/* What a probe's string holds in place of a value that it lacks, or after the part that it has. */
#define UNREADABLE_TEXT "(unreadable)"
#define NULL_TEXT "(null)"
#define TRUNCATED_TEXT "...(cut)"

/* What a number, or each element of an array, means, and so how it is printed. */
enum number_style {
	STYLE_DECIMAL,
	STYLE_HEX,
	STYLE_POINTER,
	STYLE_BOOL,
	STYLE_FLOAT,
	STYLE_ENUM,
};

struct field_type {
	uint8_t shape; /* number, string, array and so on, as an enum field_shape */
	uint8_t style; /* how a number is shown, as an enum number_style */
	uint8_t size;  /* the size in bytes of the number, or of one element */
	bool is_signed;
};

// clang-format off
#define TYPE_INTEGER(size, is_signed) { SHAPE_NUMBER, STYLE_DECIMAL, size, is_signed }
#define TYPE_POINTER { SHAPE_NUMBER, STYLE_POINTER, 8, false }
#define TYPE_STRING { SHAPE_STRING, STYLE_DECIMAL, 1, false }
// clang-format on
#define TYPE_I8 TYPE_INTEGER(1, true)
#define TYPE_U8 TYPE_INTEGER(1, false)
#define TYPE_I32 TYPE_INTEGER(4, true)
#define TYPE_U32 TYPE_INTEGER(4, false)
#define TYPE_I64 TYPE_INTEGER(8, true)
#define TYPE_U64 TYPE_INTEGER(8, false)

/*
 * Whether an event stands alone, or is the entry or the exit of a pair such as a span. Type
 * registries store these values, so they never change.
 */
enum phase {
	PHASE_INSTANT = 0,
	PHASE_ENTRY = 1,
	PHASE_EXIT = 2,
	/* An exit that also carries its entry's fields. The entry itself is not recorded. */
	PHASE_COMPLETE = 3,
};

/* Returns what a phase adds to the name of an event. */
static inline const char *phase_suffix(enum phase phase)
{
	return phase == PHASE_ENTRY ? "_entry" : phase != PHASE_INSTANT ? "_exit" : "";
}

enum {
	LEVEL_ANY = -1, /* the program chooses the level at each call */
	LEVEL_DEFAULT = 13,
	LEVEL_LAST = 14,
};

/* Extends the number in the low `size` bytes of `low` to 64 bits, with its sign if it has one. */
static inline uint64_t number_widen(uint64_t low, unsigned size, bool is_signed)
{
	unsigned spare = 64 - 8 * size;
	return is_signed ? (uint64_t)((int64_t)(low << spare) >> spare) : low << spare >> spare;
}
