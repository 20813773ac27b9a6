/* Turns LTTng's description of an event into one of weft's. */
#pragma once

#include "compat/libweft_exports.h"
#include "compat/ust_abi.h"
#include "runtime/event/declaration.h"

enum field_form { FORM_NUMBER, FORM_FLOAT, FORM_STRING, FORM_ARRAY, FORM_TEXT, FORM_FIXED_TEXT };

/* How a probe hands a field over. */
struct field_format {
	uint8_t form;
	uint8_t size;  /* of a number, or of a run's element */
	uint8_t value; /* where it begins among a probe's words, and among weft's values */
	bool is_signed : 1;
	bool is_swapped : 1; /* in the other byte order, unless it is a word */
	bool is_unwritten : 1;
	bool has_length : 1; /* which is written before it */
};

struct translation {
	struct weft_event_ *event; /* NULL if there is no memory */
	bool is_refused;
	bool has_floats;
	bool has_pointers;
	bool has_unwritten;
	uint8_t count;
	struct field_format fields[DECLARED_FIELDS_MAX + 1]; /* ends with one that is all zeros */
};

void translation_init(struct translation *translation, const char *provider,
		      const struct ust_event *event);
