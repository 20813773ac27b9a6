/* An event type: a name and typed fields. Sources offer them, and traces store them. */
#pragma once

#include "base/text.h"
#include "runtime/event/name_match.h"

struct label {
	char *name;
	int64_t low;
	int64_t high;
};

struct field {
	char *name;
	struct field_type type;
	uint8_t argument; /* expressions may also call it argN; or 0 */
	struct label *labels;
	size_t label_count;
	uint32_t length; /* of an array, if it is always the same; or 0 */
};

struct event_type {
	char *name; /* with the half's suffix */
	enum phase phase;
	int level;
	struct field *fields;
	size_t field_count;
	/* Of the kernel's events: the selectors that name it, each with a newline. Otherwise NULL.
	 */
	char *spellings;
	bool has_unwritten; /* fields, which filters can name though traces lack them */
	bool is_resolved;   /* a probe, whose spellings have each spec that selected it */
};

/* The value of a field: a number, with a float as its bits, or where its elements are. */
struct value {
	union {
		uint64_t number;
		size_t count;
	};
	const char *data;
};

void field_copy(struct field *into, const struct field *from);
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
		     enum phase phase);
void event_type_destroy(struct event_type *type);
struct event_name event_type_name(const struct event_type *type);

/* Whether any has. */
bool types_have_unwritten(const struct event_type *const *types, size_t count);

/* The first that is named as the exit of that entry, or NULL. */
const struct event_type *types_find_exit(const struct event_type *const *types, size_t count,
					 const struct event_type *entry);

/* Adds a copy of a field. */
void event_type_add(struct event_type *type, const struct field *field);

/* The name of one half of the pair that a type belongs to, for the caller to free. */
char *event_type_phase_name(const struct event_type *type, enum phase phase);

/* How many of an exit's fields are its own. Any after those are its entry's. */
size_t event_type_exit_fields(const struct event_type *type);
