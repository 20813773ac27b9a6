/*
 * Sends an event to the targets of its binding, which are the recorders that select it. This is the
 * code that plain events, spans and the compatibility libraries share. `values` always holds the
 * event's fields as weft.h passes them: a word for each number or string, and an address and a
 * count for any other field.
 */
#pragma once

#include "runtime/libweft/large_event.h"
#include "runtime/libweft/thread_enter.h"

/* Returns the binding of an event that weft_on_() has found to be on. */
static always_inline struct binding *binding_of(const struct weft_event_ *event)
{
	return (struct binding *)__atomic_load_n(&event->binding, __ATOMIC_ACQUIRE);
}

/* A set of a binding's targets, with one bit for each. */
typedef uint32_t target_set;

_Static_assert(CONTROL_PAGE_ROLES *CONTROL_SLOTS <= 32, "every target needs a bit");

/*
 * Returns the targets that have no filter, or whose filter for `stage` accepts the event. `extras`
 * holds what filters can name besides the fields. The caller fills in a span's own values there,
 * such as its duration, and this function fills in the contexts.
 */
target_set emit_filter_targets(const struct binding *binding, enum filter_stage stage,
			       const uint64_t *values, uint64_t extras[APPLICATION_EXTRAS]);

/*
 * Counts the event for those of `targets` whose recorders count. Returns the other targets, to
 * which the caller must write it. At a span's exit, `values` are the fields that were saved at the
 * entry.
 */
target_set emit_to_counting_targets(struct binding *binding, target_set targets,
				    enum filter_stage stage, const uint64_t *values,
				    uint64_t extras[APPLICATION_EXTRAS]);

/*
 * The record of a span's entry has a separate timestamp for each recorder. A span remembers those
 * of its first UNSHARED_ENTRY_TIMES targets. Any later targets that use the same clock share one.
 */
enum { UNSHARED_ENTRY_TIMES = 4 };

/* What a span's exit repeats of its entry: the span's id, and the entry's timestamps. */
struct span_entry {
	uint64_t id;
	uint64_t times[UNSHARED_ENTRY_TIMES + RECORD_CLOCKS];
};

/* Returns where `span` keeps the time of its entry for the target with the index `target`. */
static always_inline uint64_t *span_entry_time(struct span_entry *span,
					       const struct binding *binding, unsigned target)
{
	return &span->times[target < UNSHARED_ENTRY_TIMES ?
				    target :
				    UNSHARED_ENTRY_TIMES +
					    (unsigned)binding->targets[target].attachment->clock];
}

/*
 * Writes an event to the rings of `targets`. `span` is NULL for a plain event. For a span's entry,
 * it provides the span's id, and receives the timestamps of the records.
 */
void emit_to_targets(struct binding *binding, target_set targets, const uint64_t *values,
		     struct span_entry *span);

/*
 * Emits an event that is on, as weft_emit_() does, but attributes it to the code with the given
 * registers. `ip`, `sp`, `fp` and `site` are as in struct caller (thread.h).
 */
void emit_for_caller(const struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
		     const void *site);
