/* A TSDL structure as a flat list of steps, each of which reads one value from a packet. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "ctf/read/field_paths.h"

struct layout_step {
	struct field_type type;
	bool big_endian;
	bool is_counted; /* length is the index of the value that has it */
	uint8_t bits;
	uint8_t role;
	uint16_t align;
	uint32_t length;
	uint32_t index;			  /* of its value */
	const struct field_class *nested; /* its type, if only nested_fields.h can read it */
	char *path;			  /* as the metadata spells it, for references to it */
	char *clock;			  /* the name of the clock that it is mapped to, or NULL */
};

enum { FIXED_STEPS_MIN = 3 };

/* A step that is a little-endian number of whole bytes, always at the same place. */
struct fixed_step {
	uint64_t mask;
	uint64_t sign;
	size_t offset;
};

/*
 * Values 0 to field_count - 1 are the fields'. The lengths of sequences, which users need not see,
 * follow up to step_count - 1. A nested structure's fields are named "outer.inner".
 */
struct layout {
	struct field *fields;
	size_t field_count;
	struct layout_step *steps;
	size_t step_count;
	unsigned align;
	enum ctf_scope scope;
	bool is_big_endian; /* unless a type says otherwise */
	bool has_nested;    /* so it borrows from its document */

	struct fixed_step *fixed; /* the first steps again, and zeros up to FIXED_STEPS_MIN */
	size_t fixed_count;
	uint64_t fixed_bits;
};

/*
 * Takes the first count members of a structure, which may be NULL. budget is how many more steps
 * and labels the metadata may expand to. The caller sets the layout's scope first. The layout must
 * be destroyed after a failure too.
 */
struct error *layout_init(struct layout *layout, const struct field_class *type, size_t count,
			  enum byte_order native, size_t *budget);
void layout_destroy(struct layout *layout);
/* The index of a field that is a number, or -1. */
int layout_find(const struct layout *layout, const char *name);
unsigned layout_bits(const struct layout *layout, int index);
/* Returns the integer among the first `count` steps that is at a reference's place, or NULL. */
const struct layout_step *layout_find_step(const struct layout *layout, size_t count,
					   const struct field_search *search);
