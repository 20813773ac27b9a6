/* Events that are defined at run time. Equal ones are one object, which is never freed. */
#pragma once

#include <weft.h>

#include "runtime/event/declaration.h"

struct weft_defined {
	struct weft_event_ event; /* first, so that it leads here */
	struct weft_defined *next;
	uint64_t hash;
	struct declaration declaration;
};

/* With no labels. NULL with errno on failure. */
struct weft_defined *defined_intern(const char *declaration);
/* Whether `weft events` shows it. It does at first. */
void defined_set_listed(struct weft_defined *defined, bool is_listed);
