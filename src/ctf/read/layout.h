/*
 * A layout is a structure's field class compiled into a flat list of steps, each of which reads one
 * value from a packet. This module builds layouts, and layout_read.h reads with them.
 */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "ctf/read/field_paths.h"

/* How to read one field. */
struct layout_step {
	struct field_type type;
	bool big_endian;
	bool is_counted; /* `length` is the index of the value that holds the array's length */
	uint8_t bits;	 /* of a number, or of an array's element */
	uint8_t role;	 /* an `enum field_role` */
	uint16_t align;	 /* in bits */
	uint32_t length; /* of an array */
	uint32_t index;	 /* of the value that it reads */
	const struct field_class
		*nested; /* its class if only nested_fields.h can read it, or NULL */
	char *path;	 /* its full path in its scope, by which field locations name it */
	char *clock;	 /* the name of the clock that it is mapped to, or NULL */
};

/* A layout's `fixed` has at least this many entries, so that they can be read without a loop. */
enum { FIXED_STEPS_MIN = 3 };

/*
 * A step that reads a little-endian number of whole bytes, always at the same offset in its layout.
 */
struct fixed_step {
	uint64_t mask; /* the number's bits within a 64-bit word */
	uint64_t sign; /* its sign bit, or 0 if it is not a signed integer */
	size_t offset; /* in bytes */
};

/*
 * Reading a layout yields `step_count` values. The first `field_count` belong to `fields`. The rest
 * are the lengths of sequences and padding, which users need not see. The members of an inner
 * structure become fields with names such as "outer.inner".
 */
struct layout {
	struct field *fields;
	size_t field_count;
	struct layout_step *steps; /* in the order of the packet */
	size_t step_count;
	unsigned align; /* in bits */
	enum ctf_scope scope;
	bool is_big_endian; /* for the numbers whose class states no byte order */
	bool has_nested;    /* some step borrows a field class, which must outlive the layout */

	/* The leading steps again, in a faster form. Zeroed entries pad it to FIXED_STEPS_MIN. */
	struct fixed_step *fixed;
	size_t fixed_count;
	uint64_t fixed_bits; /* the size of what the fixed steps read */
};

/*
 * Builds a layout from the first `count` members of a structure. If `class` is NULL, the layout is
 * empty. The caller sets `layout->scope` first. `native` is the trace's byte order. `*budget` is
 * how many more steps and labels the metadata may expand to, and is reduced. The layout must be
 * destroyed after a failure too.
 */
struct error *layout_init(struct layout *layout, const struct field_class *class, size_t count,
			  enum byte_order native, size_t *budget);
void layout_destroy(struct layout *layout);
/* Returns the index of the last field that has this name and is a number, or -1. */
int layout_find(const struct layout *layout, const char *name);
/* Returns the width in bits of the number whose value has this index, or 0 if `index` is -1. */
unsigned layout_bits(const struct layout *layout, int index);
/* Returns the last integer among the first `count` steps that is a search's candidate, or NULL. */
const struct layout_step *layout_find_step(const struct layout *layout, size_t count,
					   const struct field_search *search);
