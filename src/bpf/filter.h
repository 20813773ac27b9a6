/* Compiles the programs that the evaluator runs to eBPF, with the same meaning. */
#pragma once

#include "bpf/generator.h"
#include "rule/rule.h"

/* As rules_bind(), on the fields of an event. The request needs no names. */
struct error *filter_bind(const struct rules *rules, const struct kernel_event *event,
			  struct bind_request request, struct program *ret);

struct expr_result formula_bind_for_kernel(const struct formula *formula,
					   const struct kernel_event *event, struct program *ret);

/* The rules' filters for a pair. */
struct pair_filters {
	struct program entry;
	struct program exit_at_entry; /* at the entry: whether to record the exit */
	struct program exit_at_exit;  /* at the exit, if not */
	struct entry_part carry;      /* at the entry: the parts of pair that need whole strings */
	bool counts_complete; /* a formula needs the entry's fields, or its time, at any exit */
};

/* Takes the events by their halves. The filters must be destroyed after a failure too. */
struct error *filter_bind_pair(const struct rules *rules, const struct kernel_event *events,
			       struct pair_filters *ret);
static inline bool pair_needs_entry(const struct pair_filters *filters)
{
	return filters->exit_at_exit.length || filters->counts_complete;
}

void pair_filters_destroy(struct pair_filters *filters);

/* What in a filter the kernel cannot do for this event. */
struct error *filter_check_kernel(const struct filter *filter, const struct kernel_event *event);

/* Goes on if the program accepts the event. It sets FRAME_UNREAD if a field could not be read. */
void emit_filter(struct generator *gen, const struct kernel_event *event,
		 const struct program *program, label rejected);

/*
 * These two evaluate a pair's filter at its exit as if the entry's fields were whole, although the
 * pair's readings may be truncated. The results take filters->carrying.carried_count bytes, at an
 * offset from the address in FRAME_STATE. The first must run at the entry; it clears FRAME_UNREAD.
 */
void emit_carry_results(struct generator *gen, const struct kernel_event *entry,
			const struct pair_filters *filters, int results_at);
void emit_pair_filter(struct generator *gen, const struct kernel_event *pair,
		      const struct pair_filters *filters, int results_at, label rejected);
/* Returns a size that is enough for the results that any pair carries under these rules. */
size_t filter_carried_size_max(const struct rules *rules);

/* Counts an event that was rejected for want of a field, as it might have passed. */
void emit_count_if_unread(struct generator *gen);
