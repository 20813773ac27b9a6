/*
 * Compiles filters to eBPF. A filter is first bound to the fields of an event, which makes the same
 * struct filter_program that libweft evaluates. The eBPF has the same meaning as that program.
 */
#pragma once

#include "bpf/generator.h"
#include "rule/rule.h"

/*
 * Compiles into one program the filters of all the rules that select `event`. The program accepts
 * an event if any of those filters does, and is empty if no rule selects the event. `request.names`
 * is ignored, because the names are those of `event`.
 */
struct error *filter_bind(const struct rules *rules, const struct kernel_event *event,
			  struct bind_request request, struct filter_program *ret);

/*
 * Compiles a --by, --sum or --hist expression for the fields of `event`, and returns what kind of
 * value it has. The caller destroys `ret`.
 */
struct expr_result formula_bind_for_kernel(const struct formula *formula,
					   const struct kernel_event *event,
					   struct filter_program *ret);

/*
 * The filters for a call that has an entry event and an exit event. An empty program accepts
 * nothing.
 */
struct pair_filters {
	/* Runs at the entry, and decides whether to record the entry. */
	struct filter_program entry;
	/* Runs at the entry, and decides whether to record the exit. */
	struct filter_program exit_at_entry;
	/*
	 * Runs at the exit if `exit_at_entry` rejected the call, and decides whether to record a
	 * complete event, which has the fields of both entry and exit.
	 */
	struct filter_program exit_at_exit;
	/*
	 * Runs at the entry, and evaluates the parts of `exit_at_exit` that need the entry's
	 * strings whole, since only their beginnings may be saved for the exit.
	 */
	struct entry_part carry;
	/*
	 * A --by, --sum or --hist expression needs the entry's fields or time, so every exit is
	 * counted as a complete event.
	 */
	bool counts_complete;
};

/*
 * Binds the rules' filters to a call's entry and exit. `events` is indexed by enum phase. The
 * caller destroys `ret` after a failure too.
 */
struct error *filter_bind_pair(const struct rules *rules, const struct kernel_event *events,
			       struct pair_filters *ret);
/* Returns whether the entry's fields and time must be saved until the exit. */
static inline bool pair_needs_entry(const struct pair_filters *filters)
{
	return filters->exit_at_exit.length || filters->counts_complete;
}

void pair_filters_destroy(struct pair_filters *filters);

/*
 * Returns an error that points to the part of `filter` that eBPF cannot evaluate for `event`, such
 * as arithmetic on floats. Returns NULL if there is no such part.
 */
struct error *filter_check_kernel(const struct filter *filter, const struct kernel_event *event);

/*
 * Emits code that falls through if `program` accepts the event, and otherwise jumps to `rejected`.
 * The code sets the frame slot FRAME_UNREAD if it could not read all of a field that it needed.
 */
void emit_filter(struct generator *gen, const struct kernel_event *event,
		 const struct filter_program *program, label rejected);

/*
 * Emits the code of `filters->carry`, which must run at a call's entry while the strings are still
 * whole. The code stores `filters->carry.carried_count` bytes of results at offset `results_at` in
 * the call's saved state, whose address is in the frame slot FRAME_STATE. It first clears the slot
 * FRAME_UNREAD.
 */
void emit_carry_results(struct generator *gen, const struct kernel_event *entry,
			const struct pair_filters *filters, int results_at);
/*
 * Emits the code of `filters->exit_at_exit`, which jumps to `rejected` unless the complete event
 * `pair` passes. It uses the results that emit_carry_results() stored at `results_at`, so it
 * decides as if the entry's saved strings had not been truncated.
 */
void emit_pair_filter(struct generator *gen, const struct kernel_event *pair,
		      const struct pair_filters *filters, int results_at, label rejected);
/* Returns the most bytes of results that emit_carry_results() can store for any call. */
size_t filter_carried_size_max(const struct rules *rules);

/*
 * Emits the code to run after a filter has rejected an event. If the filter could not read a field,
 * as the frame slot FRAME_UNREAD says, the event might have passed, so the code counts it as lost.
 */
void emit_count_if_unread(struct generator *gen);
