/* Contexts: what a session can record about the writer of every event. */
#pragma once

#include "base/error.h"
#include "event/field.h"

enum context { CONTEXT_VPID, CONTEXT_VTID, CONTEXT_COUNT };

struct context_info {
	const char *name;
	struct field_type type;
};

extern const struct context_info context_table[CONTEXT_COUNT];

/* A set has a bit for each context. They are recorded in the order of the table. */
#define CONTEXT_BIT(context) (UINT64_C(1) << (context))
#define CONTEXTS_DEFAULT (CONTEXT_BIT(CONTEXT_VPID) | CONTEXT_BIT(CONTEXT_VTID))

struct context_choice {
	uint64_t added;
	bool no_defaults;
};

/* Takes a list of names, where "none" drops the defaults. */
struct error *contexts_parse(const char *list, struct context_choice *choice);
uint64_t contexts_chosen(const struct context_choice *choice);
