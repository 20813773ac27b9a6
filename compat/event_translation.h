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
 * FORM_NUMBER. FORM_STRING is a pointer, and each later form is a pointer with a count.
 */
enum field_form { FORM_NUMBER, FORM_FLOAT, FORM_STRING, FORM_ARRAY, FORM_TEXT, FORM_FIXED_TEXT };

/* How a probe hands over one field. */
struct field_format {
	uint8_t form; /* the kind of value, as an enum field_form */
	uint8_t size; /* the size in bytes of a number, or of an array's element */
	/*
	 * The index of the field's first 64-bit word, both among the words that a probe passes and
	 * among the `values` of the weft event.
	 */
	uint8_t value;
	bool is_signed : 1;
	/*
	 * When the probe writes the field, the bytes are in the opposite order to this machine's.
	 * When it passes the field as a word, they are in the machine's order.
	 */
	bool is_swapped : 1;
	bool is_unwritten : 1; /* the field is only for filters, so the probe does not write it */
	bool has_length : 1;   /* the probe writes the field's length before the field */
};

struct translation {
	struct weft_event_ *event; /* NULL if there was no memory for it */
	bool is_refused;	   /* weft cannot record the event, and `event` only reports why */
	bool has_floats;
	bool has_pointers;
	bool has_unwritten;
	uint8_t count; /* the number of fields */
	/* The format of each field, and after the last an entry that is all zeros. */
	struct field_format fields[DECLARED_FIELDS_MAX + 1];
};

/* Defines the weft event for an LTTng `event`, or a refused event if weft cannot record it. */
void translation_init(struct translation *translation, const char *provider,
		      const struct ust_event *event);
