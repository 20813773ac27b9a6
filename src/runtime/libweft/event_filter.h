/* A session's rules as they bear on one event: which halves they select, and by what filters. */
#pragma once

#include <weft.h>

#include "runtime/event/count_cell.h"
#include "runtime/event/stack.h"
#include "runtime/filter/extras.h"
#include "runtime/libweft/attachment.h"

/* What a span's filters decide, and when. A plain event has only the first. */
enum filter_stage {
	FILTER_ENTRY, /* at the entry: whether to record it */
	FILTER_EXIT,  /* at the entry: whether to record the exit */
	FILTER_PAIR,  /* at the exit, if not: whether to record it with the entry's fields */
	FILTER_STAGES,
};

/* One of a count's, bound to an event. */
struct bound_formula {
	struct program program;
	enum result_form form;
	struct field_type type;
	uint8_t bank; /* of text */
	uint8_t word;
};

struct bound_formulas {
	struct bound_formula items[COUNT_FORMULAS];
	bool reads_extras;
	bool reads_varlen;
};

/* FILTER_PAIR again, split for a span whose fields were truncated. runtime/filter/bind.h says how.
 */
struct split_filter {
	struct program at_entry;
	struct program at_exit;
	uint32_t carried_size; /* in bytes, or 0 if there is nothing to carry */
};

/* It never changes once it is published. */
struct event_filter {
	struct program programs[FILTER_STAGES];
	struct split_filter split;
	const struct bound_formulas *formulas; /* of the event or entry, and of the pair; or NULL */
	const struct attachment *attachment;
	uint64_t event_hash;
	uint32_t rules_edition;
	bool has_failed; /* and is kept, since each new try would take more memory */
	struct event_filter *next;
};

struct selection {
	bool any[FILTER_STAGES];
	bool needs_event_filter;
	bool has_formulas;
	struct stack_options stacks;
};

struct selection recorder_desc_select(const struct recorder_desc *desc,
				      const struct declaration *declaration);
/* NULL if memory has run out, or the offer no longer stands. */
const struct event_filter *event_filter_get(const struct desc_view *view,
					    const struct attachment *attachment,
					    const struct weft_event_ *event,
					    const struct declaration *declaration);
