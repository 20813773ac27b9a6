/* What a field can hold. libweft shares this header. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum shape {
	SHAPE_NUMBER,
	SHAPE_STRING,  /* ends at a NUL */
	SHAPE_TEXT,    /* counted characters */
	SHAPE_BYTES,   /* counted bytes */
	SHAPE_ARRAY,   /* counted numbers */
	SHAPE_STRINGS, /* counted strings; as a value, all their bytes with the NULs */
	SHAPE_MISSING, /* a string that stands in for what could not be read */
};

enum style {
	STYLE_DECIMAL,
	STYLE_HEX,
	STYLE_POINTER,
	STYLE_BOOL,
	STYLE_FLOAT,
	STYLE_ENUM,
};

struct field_type {
	uint8_t shape;
	uint8_t style;
	uint8_t size; /* in bytes, of the number or of one element */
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

/* What an event type is to its declaration. The values are stored in catalogs. */
enum phase {
	PHASE_INSTANT = 0,
	PHASE_ENTRY = 1,
	PHASE_EXIT = 2,
	PHASE_COMPLETE =
		3, /* an exit that has its entry's fields too, and is recorded without it */
};

static inline const char *phase_suffix(enum phase phase)
{
	return phase == PHASE_ENTRY ? "_entry" : phase != PHASE_INSTANT ? "_exit" : "";
}

enum {
	LEVEL_ANY = -1, /* chosen at each call */
	LEVEL_DEFAULT = 13,
	LEVEL_LAST = 14,
};

/* A number of so many bytes, which are a word's low ones, as a whole word. */
static inline uint64_t number_widen(uint64_t low, unsigned size, bool is_signed)
{
	unsigned spare = 64 - 8 * size;
	return is_signed ? (uint64_t)((int64_t)(low << spare) >> spare) : low << spare >> spare;
}
