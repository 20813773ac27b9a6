/*
 * Event types, each a name and a list of typed fields. Sources list the types that they can record,
 * and traces store them in their metadata. A pair, such as a span or a system call, has one type
 * for its entry and one for its exit.
 */
#pragma once

#include "base/text.h"
#include "runtime/event/name_match.h"

/* The name that an enumeration gives to the values from `low` to `high`, inclusive. */
struct enum_label {
	char *name;
	int64_t low;
	int64_t high;
};

/* One field of an event type. It owns its name and its labels. */
struct field {
	char *name;
	struct field_type type;
	uint8_t argument; /* N if expressions may also refer to the field as argN; otherwise 0 */
	struct enum_label *labels;
	size_t label_count;
	uint32_t length; /* the number of elements of a fixed-length array; otherwise 0 */
};

/* The description that all events of one kind share. It owns its strings and its fields. */
struct event_type {
	char *name; /* the full name, which for a pair includes its _entry or _exit */
	enum phase phase;
	int level;
	struct field *fields;
	size_t field_count;
	/*
	 * For an event from the kernel or a probe, the selectors that name it, each followed by a
	 * newline. It is NULL for an application's event, which is how the two kinds are told
	 * apart.
	 */
	char *selectors;
	/* The event has further fields that filters can use, but that are not written to traces. */
	bool has_unwritten;
	/*
	 * The type is that of a probe which this process has looked up itself, and has not read
	 * from a trace. `selectors` then includes the text of every probe spec that selected the
	 * probe, so a spec must match one of them exactly.
	 */
	bool is_resolved;
};

/*
 * The value of one field in one event. A numeric field is in `number`, where a float is stored as
 * its bits. A string is `count` bytes at `data`, and an array is `count` elements there.
 */
struct field_value {
	union {
		uint64_t number;
		size_t count;
	};
	const char *data;
};

/* Initialises `into` as a copy of `from`, with its own name and labels. */
void field_copy(struct field *into, const struct field *from);
void field_destroy(struct field *field);

/* Returns the name of the field's first label whose range includes `value`, or NULL. */
const char *field_label(const struct field *field, uint64_t value);

/* Appends the name by which users know a field's type, such as "u64", "string" or "f32[]". */
void field_type_describe(struct text *out, struct field_type type);

/*
 * Returns the element of `array` at `index`, extended to 64 bits. A float is returned as its bits.
 */
uint64_t value_element(const struct field_value *array, struct field_type type, size_t index);

/* Converts the `bits` of a floating-point field, of either size, to a double. */
double value_float(uint64_t bits, struct field_type type);

/*
 * Builds the type of an event that an application declares or, for a span, the type of one `phase`.
 * Enum fields get no labels, since a declaration has none.
 */
void event_type_init(struct event_type *type, const struct declaration *declaration,
		     enum phase phase);
void event_type_destroy(struct event_type *type);

/*
 * Returns the type's phase, and its name without the phase's _entry or _exit suffix. That is the
 * form in which patterns are matched against an application event.
 */
struct event_name event_type_name(const struct event_type *type);

/* Returns whether any of `types` has fields that filters can use but that traces lack. */
bool event_types_have_unwritten(const struct event_type *const *types, size_t count);

/* Appends a copy of `field` to the type's fields. */
void event_type_add_field(struct event_type *type, const struct field *field);

/*
 * Returns the name of the given `phase` of the pair that `type` belongs to, such as
 * "syscall_exit_read" for the exit of "syscall_entry_read". PHASE_INSTANT returns the name with
 * neither "_entry" nor "_exit". The caller frees the result.
 */
char *event_type_phase_name(const struct event_type *type, enum phase phase);

/*
 * Returns how many of an exit event's leading fields belong to the exit itself. Any further fields
 * were carried over from its entry. Returns 0 if `type` is not an exit.
 */
size_t event_type_exit_field_count(const struct event_type *type);
