/* What a filter can name besides an event's declared fields. libweft shares this. */
#pragma once

#include "runtime/event/context.h"
#include "runtime/filter/bind.h"

/* The words of BANK_EXTRAS. */
enum extra {
	EXTRA_SPAN_ID,
	EXTRA_DURATION,
	EXTRA_RET,
	EXTRA_CARRIED,	/* the address of a span's carried results, which has no name */
	EXTRA_CONTEXTS, /* plus an enum context */
	APPLICATION_EXTRAS = EXTRA_CONTEXTS + APPLICATION_CONTEXTS,
	EXTRAS = EXTRA_CONTEXTS + CONTEXT_COUNT,
};

/* One of a set of contexts. */
bool extra_find_context(struct word name, uint64_t contexts, struct operand *ret);

/* One of the fields that every span has by this half. */
bool extra_find_span_field(enum expr_scope scope, struct word name, enum phase phase,
			   struct operand *ret);
