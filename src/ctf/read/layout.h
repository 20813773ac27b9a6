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
	bool is_counted; /* whether the field is an array whose length is in an earlier field */
	uint8_t bits;	 /* the width of a number, or of an array's element */
	uint8_t role;	 /* an `enum field_role` */
	uint16_t align;	 /* the alignment in bits */
	/*
	 * The number of elements in an array. If `is_counted`, it is instead the index of the value
	 * that holds that number.
	 */
	uint32_t length;
	uint32_t index; /* the index of this step's value among the layout's values */
	/* The field's class if only nested_fields.h can read the field, and otherwise NULL. */
	const struct field_class *nested;
	char *path;  /* the field's full path in its scope, by which field locations name it */
	char *clock; /* the name of the clock whose value the field holds, or NULL */
};

/* A layout's `fixed` has at least this many entries, so that they can be read without a loop. */
enum { FIXED_STEPS_MIN = 3 };

/*
 * A step that reads a little-endian number of whole bytes, always at the same offset in its layout.
 */
struct fixed_step {
	uint64_t mask; /* the number's bits within a 64-bit word */
	uint64_t sign; /* the number's sign bit, or 0 if it is not a signed integer */
	size_t offset; /* the offset in bytes from the start of the layout */
};

/*
 * Reading a layout yields `step_count` values. The first `field_count` values belong to `fields`.
 * The rest, which users need not see, are padding and the lengths of sequences. The members of an
 * inner structure become fields with names such as "outer.inner".
 */
struct layout {
	struct field *fields;
	size_t field_count;
	struct layout_step *steps; /* the steps, in the order of their fields in the packet */
	size_t step_count;
	unsigned align; /* the alignment in bits */
	enum ctf_scope scope;
	bool is_big_endian; /* whether numbers are big-endian if their class states no order */
	bool has_nested; /* whether some step has a `nested` class, which must outlive the layout */

	/*
	 * The first `fixed_count` steps again, in a faster form. Zeroed entries pad the array to
	 * FIXED_STEPS_MIN.
	 */
	struct fixed_step *fixed;
	size_t fixed_count;
	uint64_t fixed_bits; /* how many bits the fixed steps cover */
};

/*
 * Builds a layout from the first `count` members of a structure. If `class` is NULL, the layout is
 * empty. The caller sets `layout->scope` first. `native` is the trace's byte order. `*budget` is
 * how many more steps and enumeration labels the metadata may expand to. This function subtracts
 * what it uses, and fails if the budget runs out. The layout must be destroyed after a failure too.
 */
struct error *layout_init(struct layout *layout, const struct field_class *class, size_t count,
			  enum byte_order native, size_t *budget);
void layout_destroy(struct layout *layout);
/* Returns the index of the last field that has this name and is a number, or -1. */
int layout_find(const struct layout *layout, const char *name);
/* Returns the width in bits of the number whose value has this index, or 0 if `index` is -1. */
unsigned layout_bits(const struct layout *layout, int index);
/*
 * Returns the last of the first `count` steps that reads an integer and matches the current
 * candidate of `search`, or NULL if there is none.
 */
const struct layout_step *layout_find_step(const struct layout *layout, size_t count,
					   const struct field_search *search);
