/* What a field can hold. libweft shares this header. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum shape {
	SHAPE_NUMBER,
	SHAPE_STRING, /* ends at a NUL */
	SHAPE_TEXT,   /* counted characters */
	SHAPE_BYTES,  /* counted bytes */
	SHAPE_ARRAY,  /* counted numbers */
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

/* What an event type is to its declaration. The values are stored in catalogs. */
enum half {
	HALF_WHOLE = 0,
	HALF_ENTRY = 1,
	HALF_EXIT = 2,
	HALF_PAIR = 3, /* an exit that has its entry's fields too, and is recorded without it */
};

static inline const char *half_suffix(enum half half)
{
	return half == HALF_ENTRY ? "_entry" : half != HALF_WHOLE ? "_exit" : "";
}

enum {
	LEVEL_ANY = -1, /* chosen at each call */
	LEVEL_DEFAULT = 13,
	LEVEL_LAST = 14,
};
