/* A session's rules as they bear on one event: which halves they select, and by what filters. */
#pragma once

#include <weft.h>

#include "runtime/event/count_cell.h"
#include "runtime/event/stack.h"
#include "runtime/filter/extras.h"
#include "runtime/libweft/attachment.h"

/* What a span's filters decide, and when. A plain event has only the first. */
enum sifting {
	SIEVE_ENTRY,	/* at the entry: whether to record it */
	SIEVE_FOLLOWER, /* at the entry: whether to record the exit */
	SIEVE_PAIR,	/* at the exit, if not: whether to record it with the entry's fields */
	SIEVES,
};

/* One of a count's, bound to an event. */
struct bound_formula {
	struct program program;
	enum yield_form form;
	struct field_type type;
	uint8_t bank; /* of text */
	uint8_t word;
};

struct bound_formulas {
	struct bound_formula items[COUNT_FORMULAS];
	bool reads_extras;
	bool reads_runs;
};

/* SIEVE_PAIR again, split for a span whose fields were truncated. runtime/filter/bind.h says how.
 */
struct split_filter {
	struct program at_entry;
	struct program at_exit;
	uint32_t carried_size; /* in bytes, or 0 if there is nothing to carry */
};

/* It never changes once it is published. */
struct sieve {
	struct program programs[SIEVES];
	struct split_filter split;
	const struct bound_formulas *formulas; /* of the event or entry, and of the pair; or NULL */
	const struct attachment *attachment;
	uint64_t event_hash;
	uint32_t rules_edition;
	bool has_failed; /* and is kept, since each new try would take more memory */
	struct sieve *next;
};

struct selection {
	bool any[SIEVES];
	bool needs_sieve;
	bool has_formulas;
	struct stack_wish stacks;
};

struct selection posting_select(const struct posting *posting,
				const struct declaration *declaration);
/* NULL if memory has run out, or the offer no longer stands. */
const struct sieve *sieve_get(const struct offer *offer, const struct attachment *attachment,
			      const struct weft_event_ *event,
			      const struct declaration *declaration);
