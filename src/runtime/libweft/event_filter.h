/*
 * Applies one recorder's published rules to one event: finds which of the event's phases they
 * select, and compiles their filters for it. It also compiles a counting recorder's formulas, which
 * are the expressions of --by, --sum and --hist.
 */
#pragma once

#include <weft.h>

#include "runtime/event/count_cell.h"
#include "runtime/event/stack.h"
#include "runtime/filter/extras.h"
#include "runtime/libweft/attachment.h"

/* The three decisions that filters make about a span. A plain event has only the first. */
enum filter_stage {
	FILTER_ENTRY, /* decides at the entry whether to record the entry */
	FILTER_EXIT,  /* decides at the entry whether to record the exit */
	/*
	 * Decides at the exit, if FILTER_EXIT was false, whether to record the exit after all,
	 * together with the entry's fields.
	 */
	FILTER_PAIR,
	FILTER_STAGES,
};

/* One formula of a counting recorder (a key, the sum or the histogram), compiled for an event. */
struct bound_formula {
	struct filter_program program;
	enum result_form form;
	struct field_type type;
	uint8_t bank; /* if the value is text, `bank` and `word` locate it in a program's input */
	uint8_t word;
};

/* All of a recorder's formulas for one event, and what any of them reads. */
struct bound_formulas {
	struct bound_formula items[COUNT_FORMULAS];
	bool reads_extras;
	bool reads_varlen;
};

/*
 * The filter of FILTER_PAIR as two programs, for a span whose saved fields are truncated.
 * runtime/filter/bind.h describes the split.
 */
struct split_filter {
	struct filter_program at_entry;
	struct filter_program at_exit;
	/* The bytes of carried results, or 0 if there is nothing to carry. */
	uint32_t carried_size;
};

/*
 * One recorder's filters and formulas, compiled for one event. An event filter never changes once
 * other threads can see it.
 */
struct event_filter {
	struct filter_program programs[FILTER_STAGES];
	struct split_filter split;
	/*
	 * The compiled formulas, or NULL if the recorder has none. Element 0 is for a plain event
	 * or a span's entry, and element 1 is for a span's exit.
	 */
	const struct bound_formulas *formulas;
	/* The next three members are the key by which the filter is cached. */
	const struct attachment *attachment;
	uint64_t event_hash;
	uint32_t rules_revision;
	/*
	 * Compiling failed. The failure is cached too, since each new attempt would take more
	 * memory.
	 */
	bool has_failed;
	struct event_filter *next;
};

/* What a recorder's rules ask of one event, before any filter is compiled. */
struct selection {
	bool any[FILTER_STAGES]; /* whether any rule applies at each stage */
	bool needs_event_filter; /* there is a filter or a formula to evaluate */
	bool has_formulas;
	struct stack_options stacks;
};

/* Matches the rules in `desc` against the name and level in `declaration`. */
struct selection recorder_desc_select(const struct recorder_desc *desc,
				      const struct declaration *declaration);
/*
 * Returns the recorder's filters for `event`, and compiles them unless they are cached. Returns
 * NULL if compiling failed, as when memory runs out, or if the description in `view` has changed.
 */
const struct event_filter *event_filter_get(const struct desc_view *view,
					    const struct attachment *attachment,
					    const struct weft_event_ *event,
					    const struct declaration *declaration);
