/* An event type: a name and typed fields. Sources offer them, and traces store them. */
#pragma once

#include "base/text.h"
#include "event/match.h"

struct label {
	char *name;
	int64_t low;
	int64_t high;
};

struct field {
	char *name;
	struct field_type type;
	struct label *labels;
	size_t label_count;
};

struct event_type {
	char *name; /* with the half's suffix */
	enum half half;
	int level;
	struct field *fields;
	size_t field_count;
};

/* The value of a field: a number, with a float as its bits, or where its elements are. */
struct value {
	union {
		uint64_t number;
		size_t count;
	};
	const char *data;
};

void field_destroy(struct field *field);
/* The first label that covers a value, or NULL. */
const char *field_label(const struct field *field, uint64_t value);
/* "u64", "string", "f32[]" */
void field_type_describe(struct text *out, struct field_type type);
/* One element of an array, widened like a number. */
uint64_t value_element(const struct value *array, struct field_type type, size_t index);
double value_float(uint64_t bits, struct field_type type);

/* Makes the type of a declared event, or of one half of a span. Enums have no labels yet. */
void event_type_init(struct event_type *type, const struct declaration *declaration,
		     enum half half);
void event_type_destroy(struct event_type *type);
struct event_name event_type_name(const struct event_type *type);
