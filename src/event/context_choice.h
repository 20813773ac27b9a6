/* Contexts as users name them. */
#pragma once

#include "base/error.h"
#include "event/context.h"

struct context_choice {
	uint64_t added;
	bool no_defaults;
};

struct error *context_find(const char *name, enum context *ret);

/* Takes a list of names, where "none" drops the defaults. */
struct error *contexts_parse(const char *list, struct context_choice *choice);
uint64_t contexts_chosen(const struct context_choice *choice);
