/*
 * A binding says to which recorders an event goes under one generation of the rules, and how to lay
 * out its fields. An event binds lazily, the first time that it is reached in each generation.
 *
 * Only a binding's `generation` ever changes. Equal bindings are one object, so neither a change of
 * rules nor loading a plugin again costs memory. A binding never points into the module that
 * declared its event, which may be unloaded.
 */
#pragma once

#include "runtime/event/declaration.h"
#include "runtime/libweft/event_filter.h"

/*
 * The two values of a binding target's type ids that are not ids in the type registry.
 * TYPE_UNSELECTED means that no rule selects the phase. TYPE_UNREGISTERED means that a rule does,
 * but that the type could not be registered, so its events are counted as lost.
 */
enum { TYPE_UNSELECTED = 0, TYPE_UNREGISTERED = 1 };

/* A target is one recorder that selects the event, with the event's type ids in its buffer. */
struct binding_target {
	const struct attachment *attachment;
	uint32_t type;	    /* the type id of a plain event, or of a span's entry */
	uint32_t exit_type; /* the type id of a span's exit */
	/*
	 * The type id of a span's exit that also carries its entry's fields. It has 64 bits so that
	 * the struct has no padding.
	 */
	uint64_t pair_type;
	/* The compiled filters and counting formulas, or NULL if there are none to evaluate. */
	const struct event_filter *event_filter;
	struct stack_options stacks;
};

/*
 * The ways to emit an event. Nearly always an event has one target, which needs no contexts, and
 * the event then takes one of the fast paths. EMIT_PATH_GENERAL handles every case.
 */
enum emit_path {
	EMIT_PATH_NUMBERS,    /* the fields are all numbers */
	EMIT_PATH_ONE_VARLEN, /* numbers, and one variable-length field such as a string */
	EMIT_PATH_GENERAL,
	EMIT_PATH_COUNT,	/* the recorder counts the event, with no formulas */
	EMIT_PATH_COUNT_FIELDS, /* the recorder counts, with formulas that name only fields */
};

/*
 * A field code describes the layout of one field in 4 bits. A number's code is its size in bytes. A
 * counted field's code is FIELD_CODE_COUNTED plus the base-2 logarithm of its element's size.
 */
enum field_code {
	FIELD_CODE_NUMBER_MAX = 8,
	FIELD_CODE_STRING = 9,
	FIELD_CODE_COUNTED = 12,
	FIELD_CODE_BITS = 4
};

/*
 * Each field's shape and size take four bits, as an enum field_code, so this many fields fit in one
 * word. An event with more fields is never laid out on the stack, and is always copied to the ring
 * piece by piece (large_event.h).
 */
enum { FIELD_CODES_MAX = 16 };

/*
 * What the emit code needs to know about an event, worked out when it binds. Unused bytes are zero,
 * so that two plans can be compared as bytes.
 */
struct emit_plan {
	/*
	 * On a fast path, the filter of the event's only target. If there is no such filter,
	 * `filter.code` is NULL.
	 */
	struct filter_program filter;
	uint64_t declaration_hash;
	/*
	 * `shapes` and `sizes` again, as field codes that fit in one register. The first field's
	 * code is in the lowest bits.
	 */
	uint64_t field_codes;
	uint32_t counting_targets; /* a bit for each target that counts instead of recording */
	uint32_t formula_targets;  /* a bit for each counting target that has formulas */
	uint8_t field_count;
	uint8_t target_count;
	uint8_t path; /* the code that writes the event, as an enum emit_path */
	bool has_event_filters;
	uint32_t numbers_size;	/* the bytes that the fields take on EMIT_PATH_NUMBERS */
	uint32_t signed_fields; /* a bit for each field of signed integers */
	uint8_t shapes[DECLARED_FIELDS_MAX];
	uint8_t sizes[DECLARED_FIELDS_MAX];
};

struct binding {
	/*
	 * The latest generation for which the binding is valid. weft.h expects this to come first.
	 */
	_Atomic uint64_t generation;
	struct binding *next; /* the next binding in the same hash bucket */
	struct emit_plan plan;
	struct binding_target targets[];
};

/* Makes the events that use `binding` bind again at their next call, as after a recorder dies. */
static inline void binding_expire(struct binding *binding)
{
	store_relaxed(&binding->generation, UINT64_MAX);
}
