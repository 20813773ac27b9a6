/* What events and spans share of emitting. */
#pragma once

#include "runtime/libweft/large_event.h"
#include "runtime/libweft/thread_enter.h"

static always_inline struct binding *binding_of(const struct weft_event_ *event)
{
	return (struct binding *)__atomic_load_n(&event->binding, __ATOMIC_ACQUIRE);
}

/* A set of a binding's targets has a bit for each. */
typedef uint32_t target_set;

_Static_assert(CONTROL_PAGE_ROLES *CONTROL_SLOTS <= 32, "every target needs a bit");

/* The targets that have no filter, or whose filter passes. extras has what a span adds. */
target_set emit_filter_targets(const struct binding *binding, enum filter_stage stage,
			       const uint64_t *values, uint64_t extras[APPLICATION_EXTRAS]);

/* Serves the targets that count, and gives the others. At an exit, the values are the entry's that
 * were kept. */
target_set emit_to_counting_targets(struct binding *binding, target_set targets,
				    enum filter_stage stage, const uint64_t *values,
				    uint64_t extras[APPLICATION_EXTRAS]);

/* Each session stamps a span's entry itself. Beyond this many, those with one clock share a stamp.
 */
enum { UNSHARED_ENTRY_TIMES = 4 };

struct span_entry {
	uint64_t id;
	uint64_t times[UNSHARED_ENTRY_TIMES + RECORD_CLOCKS];
};

static always_inline uint64_t *span_entry_time(struct span_entry *span,
					       const struct binding *binding, unsigned target)
{
	return &span->times[target < UNSHARED_ENTRY_TIMES ?
				    target :
				    UNSHARED_ENTRY_TIMES +
					    (unsigned)binding->targets[target].attachment->clock];
}

/* Serves any event, or with span its entry. */
void emit_to_targets(struct binding *binding, target_set targets, const uint64_t *values,
		     struct span_entry *span);

/* As weft_emit_(), on behalf of the code that called into the library. */
void emit_for_caller(const struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
		     const void *site);
