/*
 * Reads the fields that a layout's own steps cannot, by walking their field classes.
 *
 *  - An array of numbers or strings keeps its shape, whatever the size and alignment of its
 *    elements, and wherever its length is.
 *  - A variant, any other array, and a number that does not fit a `struct field_value` each become
 *    one string, such as "[{fd=3,events=1},{fd=4,events=0}]". Text inside it is quoted unless it is
 *    a plain word.
 */
#pragma once

#include "ctf/read/bit_cursor.h"
#include "ctf/read/layout.h"

/*
 * The integers that have been read inside one scope's nested fields. They are kept because a later
 * sequence may name one as its length, or a later variant as its tag.
 */
struct inner_integers {
	const struct layout *layout;
	const struct layout_step *last_step; /* the latest step of `layout` that was read */
	struct text known;		     /* an array of `struct known_integer` */
	struct text known_paths;	     /* the integers' paths, each ending with a NUL */
};

/*
 * A decoder's working state for variants and complex arrays: the values read so far, which may
 * serve as lengths or tags, and the memory for the values that are built from such fields.
 */
struct nested_state {
	/* The scopes that have been read, whose fields a length or a tag may name. */
	const struct layout *layouts[CTF_SCOPE_COUNT];
	struct field_value *values[CTF_SCOPE_COUNT];
	struct strings texts; /* owns the values that do not point into the packet */
	const char *fault;    /* why a read failed, or NULL if it only ran past the cursor's end */
	struct inner_integers inner[CTF_SCOPE_COUNT];
};

/*
 * Reads one nested step of a layout from the bit position `at`. The layout's earlier steps must
 * have their values in `values`. Returns the position after the field, which is past the cursor's
 * `end` if the field cannot be read.
 */
uint64_t nested_read(const struct layout *layout, const struct layout_step *step,
		     const struct bit_cursor *cursor, uint64_t at, struct field_value *values);

/* What an event's header says. */
struct event_header {
	uint64_t id;	/* the id of the event's class */
	uint64_t clock; /* the event's time, in the clock's cycles */
	uint64_t end;	/* the bit position after the header */
};

/*
 * Reads an event header of any form, which begins at the bit position `header->end`, and updates
 * `header`. An integer whose role is ROLE_ID sets `id`. An integer whose role is ROLE_TIME, or that
 * holds a clock's value, advances `clock`. If the header cannot be read, `header->end` is left
 * beyond the cursor's `end`.
 */
void nested_read_header(const struct layout *layout, const struct field_class *class,
			const struct bit_cursor *cursor, struct event_header *header);
