/* A TSDL structure as a flat list of steps, each of which reads one value from a packet. */
#pragma once

#include "base/strings.h"
#include "ctf/read/field_paths.h"
#include "ctf/read/tsdl.h"

struct layout_step {
	struct field_type type;
	bool big_endian;
	bool is_counted; /* length is the index of the value that has it */
	uint8_t bits;
	uint16_t align;
	uint32_t length;
	uint32_t index;			/* of its value */
	const struct tsdl_type *nested; /* its type, if only nested_fields.h can read it */
	char *path;			/* as the metadata spells it, for references to it */
	char *clock;			/* the name of the clock that it is mapped to, or NULL */
};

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
struct error *layout_init(struct layout *layout, const struct tsdl_type *type, size_t count,
			  enum tsdl_order native, size_t *budget);
void layout_destroy(struct layout *layout);
/* The index of a field that is a number, or -1. */
int layout_find(const struct layout *layout, const char *name);
unsigned layout_bits(const struct layout *layout, int index);
/* Returns the integer among the first `count` steps that is at a reference's place, or NULL. */
const struct layout_step *layout_find_step(const struct layout *layout, size_t count,
					   const struct field_search *search);

/* The integers inside a scope's nested fields, up to the field that last_step has read. */
struct inner_integers {
	const struct layout *layout;
	const struct layout_step *last_step;
	struct text known;
	struct text known_paths;
};

/* What the steps that nested_fields.h reads need besides the packet's bytes. */
struct nested_state {
	/* The scopes that have been read, whose fields a length or a tag may name. */
	const struct layout *layouts[CTF_SCOPE_COUNT];
	struct value *values[CTF_SCOPE_COUNT];
	struct strings texts; /* owns the values that do not point into the packet */
	const char *fault;    /* why a read failed, unless the packet ended too soon */
	struct inner_integers inner[CTF_SCOPE_COUNT];
};

/* A place in a packet, in bits. LAYOUT_OVERREAD bytes past the end must be readable. */
struct bit_cursor {
	char *data;
	uint64_t at;
	uint64_t end;
	struct nested_state *nested;
};

enum { LAYOUT_OVERREAD = 16, FIXED_STEPS_MIN = 3 };

static inline uint64_t bits_align(uint64_t at, uint64_t align)
{
	return (at + align - 1) & -align;
}

static inline uint64_t bits_read(const char *data, uint64_t at, unsigned bits, bool big_endian,
				 bool is_signed)
{
	// Any 64 bits lie within two words. They are gathered at the top, and then shifted down.
	uint64_t words[2];
	memcpy(words, data + at / 8, sizeof(words));
	unsigned skew = at % 8;
	unsigned spare = 64 - bits;
	uint64_t top;
	if (big_endian)
		top = __builtin_bswap64(words[0]) << skew |
		      (skew ? __builtin_bswap64(words[1]) >> (64 - skew) : 0);
	else
		top = (words[0] >> skew | (skew ? words[1] << (64 - skew) : 0)) << spare;
	return is_signed ? (uint64_t)((int64_t)top >> spare) : top >> spare;
}

/* The steps after the fixed ones. Gives where they end, which is past the end if they do not fit.
 */
uint64_t layout_read_rest(const struct layout *layout, const struct bit_cursor *cursor, uint64_t at,
			  struct value *values);

static inline uint64_t fixed_read(const struct fixed_step *step, const char *data)
{
	uint64_t word;
	memcpy(&word, data + step->offset, sizeof(word));
	return ((word & step->mask) ^ step->sign) - step->sign;
}

/*
 * Reads from a place other than the cursor's, and gives the next. That is past the end if the
 * packet ends too soon. It puts the elements of arrays in this machine's order.
 */
static inline uint64_t layout_read_at(const struct layout *layout, const struct bit_cursor *cursor,
				      uint64_t at, struct value *restrict values)
{
	at = bits_align(at, layout->align);
	if (at + layout->fixed_bits > cursor->end)
		return cursor->end + 1;
	for (size_t i = 0; i < layout->fixed_count; i++)
		values[i].number = fixed_read(&layout->fixed[i], cursor->data + at / 8);
	return layout_read_rest(layout, cursor, at + layout->fixed_bits, values);
}

static inline bool layout_read(const struct layout *layout, struct bit_cursor *cursor,
			       struct value *values)
{
	cursor->at = layout_read_at(layout, cursor, cursor->at, values);
	return cursor->at <= cursor->end;
}
