/*
 * The extras: the values that a filter can name besides an event's declared fields. They are the
 * contexts, and the fields that every span has. libweft shares this code.
 */
#pragma once

#include "runtime/event/context.h"
#include "runtime/filter/bind.h"

/* The index of each extra in the array of words that a program reads as BANK_EXTRAS. */
enum extra {
	EXTRA_SPAN_ID,
	EXTRA_DURATION,
	EXTRA_RET,
	/*
	 * The address of the results that a span's entry has computed for its exit's filter
	 * (program.h). No expression can name this extra.
	 */
	EXTRA_CARRIED,
	EXTRA_CONTEXTS, /* add an enum context to get that context's index */
	/* How many extras an application has. The kernel's contexts come after them. */
	APPLICATION_EXTRAS = EXTRA_CONTEXTS + APPLICATION_CONTEXTS,
	EXTRAS = EXTRA_CONTEXTS + CONTEXT_COUNT,
};

/* Looks up the context called `name`. Returns false unless it is in the set `contexts`. */
bool extra_find_context(struct substring name, uint64_t contexts, struct operand *ret);

/*
 * Looks up `name` among the fields that every span has in this `phase`: span_id at the entry, and
 * also duration and ret at the exit. Returns false if `name` is not one of them.
 */
bool extra_find_span_field(enum expr_scope scope, struct substring name, enum phase phase,
			   struct operand *ret);
