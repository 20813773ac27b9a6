/*
 * Events that are defined at run time, as by weft_define(). Equal definitions share one object,
 * which is never freed.
 */
#pragma once

#include <weft.h>

#include "runtime/event/declaration.h"

struct weft_defined {
	/* The event comes first, so that a pointer to it can be cast to the whole struct. */
	struct weft_event_ event;
	struct weft_defined *next; /* the next event in the same hash bucket */
	uint64_t hash;		   /* the hash of the declaration and the labels */
	struct declaration declaration;
};

/*
 * Returns the event for the text of a `declaration` that has no enum fields, and creates the event
 * if it is new. Returns NULL with errno set on failure.
 */
struct weft_defined *defined_intern(const char *declaration);
/* Sets whether `weft events` shows the event. Defining an event always shows it. */
void defined_set_listed(struct weft_defined *defined, bool is_listed);
