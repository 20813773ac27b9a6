/*
 * Translates LTTng's description of an event into a weft event, and works out how the event's probe
 * will hand over each field.
 */
#pragma once

#include "compat/libweft_exports.h"
#include "compat/ust_abi.h"
#include "runtime/event/declaration.h"

/*
 * The kind of value that a probe hands over. FORM_FLOAT is a 32-bit float, and a double is a
 * FORM_NUMBER. The forms from FORM_STRING on are pointers, and those after it also have a count.
 */
enum field_form { FORM_NUMBER, FORM_FLOAT, FORM_STRING, FORM_ARRAY, FORM_TEXT, FORM_FIXED_TEXT };

/* How a probe hands over one field. */
struct field_format {
	uint8_t form; /* an enum field_form */
	uint8_t size; /* in bytes, of a number or of an array's element */
	/* The index of its first word, both in a probe's words and in weft's values. */
	uint8_t value;
	bool is_signed : 1;
	/* The probe writes the field in the other byte order, but does not pass a word so. */
	bool is_swapped : 1;
	bool is_unwritten : 1; /* only for filters, so the probe does not write it */
	bool has_length : 1;   /* the probe writes the field's length before the field */
};

struct translation {
	struct weft_event_ *event; /* NULL if there was no memory for it */
	bool is_refused;	   /* weft cannot record the event, and `event` only reports why */
	bool has_floats;
	bool has_pointers;
	bool has_unwritten;
	uint8_t count; /* of fields */
	/* The format of each field, and after the last an entry that is all zeros. */
	struct field_format fields[DECLARED_FIELDS_MAX + 1];
};

/* Defines the weft event for an LTTng `event`, or a refused event if weft cannot record it. */
void translation_init(struct translation *translation, const char *provider,
		      const struct ust_event *event);
