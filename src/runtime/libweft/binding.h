/*
 * A binding: where an event goes under one generation of rules, and how to lay its fields out.
 * Only generation ever changes. Equal bindings are one object, so neither a change of rules nor
 * loading a plugin again costs memory, and a binding never points into its event's module.
 */
#pragma once

#include "runtime/event/declaration.h"
#include "runtime/libweft/event_filter.h"

/* Types that are no ids in a catalog. */
enum { TYPE_UNSELECTED = 0, TYPE_UNREGISTERED = 1 };

struct binding_target {
	const struct attachment *attachment;
	uint32_t type; /* of the event, or of a span's entry */
	uint32_t exit_type;
	uint64_t pair_type;			 /* wider, to leave no padding */
	const struct event_filter *event_filter; /* NULL if no filter matters */
	struct stack_options stacks;
};

/* Nearly always there is one session, which gets a shorter way. */
enum emit_path {
	EMIT_PATH_NUMBERS,
	EMIT_PATH_ONE_VARLEN, /* numbers, and one other field */
	EMIT_PATH_GENERAL,
	EMIT_PATH_COUNT,	/* with no formulas */
	EMIT_PATH_COUNT_FIELDS, /* with formulas that name only fields */
};

/* Four bits. A number's step is its size, and a counted field's adds the log of its element's. */
enum field_code {
	FIELD_CODE_NUMBER_MAX = 8,
	FIELD_CODE_STRING = 9,
	FIELD_CODE_COUNTED = 12,
	FIELD_CODE_BITS = 4
};

/* An event with more has no steps, and is never staged. */
enum { FIELD_CODES_MAX = 16 };

/* All zeros where unused, so that two can be compared as bytes. */
struct emit_plan {
	struct program filter; /* on the shorter routes, where it has code */
	uint64_t declaration_hash;
	uint64_t field_codes; /* shapes and sizes again, as an enum field_code each, to be kept in a
				 register */
	uint32_t counting_targets; /* a bit for each target that counts */
	uint32_t formula_targets;  /* for those that have formulas */
	uint8_t field_count;
	uint8_t target_count;
	uint8_t path;
	bool has_event_filters;
	uint32_t signed_fields;
	uint8_t shapes[DECLARED_FIELDS_MAX];
	uint8_t sizes[DECLARED_FIELDS_MAX];
};

struct binding {
	_Atomic uint64_t generation; /* first, where weft.h looks */
	struct binding *next;	     /* with the same hash */
	struct emit_plan plan;
	struct binding_target targets[];
};

/* Makes its events bind again, as when a session has died. */
static inline void binding_expire(struct binding *binding)
{
	store_relaxed(&binding->generation, UINT64_MAX);
}
