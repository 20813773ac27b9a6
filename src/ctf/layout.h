/* A TSDL structure as a flat list of steps, each of which reads one value from a packet. */
#pragma once

#include "ctf/tsdl.h"

struct step {
	struct field_type type;
	bool big_endian;
	bool is_counted; /* length is the index of the value that has it */
	uint8_t bits;
	uint16_t align;
	uint32_t length;
	uint32_t index; /* of its value */
};

/*
 * Values 0 to field_count - 1 are the fields'. The lengths of sequences, which users need not see,
 * follow up to step_count - 1. A nested structure's fields are named "outer.inner".
 */
struct layout {
	struct field *fields;
	size_t field_count;
	struct step *steps;
	size_t step_count;
	unsigned align;
};

/*
 * Takes the first count members of a structure, which may be NULL. budget is how many more steps
 * and labels the metadata may expand to. The layout must be destroyed after a failure too.
 */
struct error *layout_init(struct layout *layout, const struct tsdl_type *type, size_t count,
			  enum tsdl_order native, size_t *budget);
void layout_destroy(struct layout *layout);
/* The index of a field that is a number, or -1. */
int layout_find(const struct layout *layout, const char *name);
unsigned layout_bits(const struct layout *layout, int index);

/* A place in a packet, in bits. LAYOUT_OVERREAD bytes past the end must be readable. */
struct bit_cursor {
	char *data;
	uint64_t at;
	uint64_t end;
};

enum { LAYOUT_OVERREAD = 16 };

/* False if the packet ends too soon. It puts the elements of arrays in this machine's order. */
bool layout_read(const struct layout *layout, struct bit_cursor *cursor, struct value *values);
