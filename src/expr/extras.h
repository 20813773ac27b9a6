/* What a filter can name besides an event's declared fields. libweft shares this. */
#pragma once

#include "expr/bind.h"

/* The words of BANK_EXTRAS. */
enum extra {
	EXTRA_VPID,
	EXTRA_VTID,
	EXTRA_CPU,
	EXTRA_PROCNAME,
	EXTRA_CONTEXTS,
	EXTRA_SPAN_ID = EXTRA_CONTEXTS,
	EXTRA_DURATION,
	EXTRA_RET,
	EXTRAS
};

const char *extra_name(enum extra extra);
/* Finds a context or, of a span, one of the fields that every span has by this half. */
bool extra_find(enum expr_scope scope, struct word name, enum half half, struct operand *ret);
