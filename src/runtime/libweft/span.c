/* weft_begin_() and weft_end_(), which weft.h calls for a span that a rule selects. */
#include <weft.h>

#include "runtime/libweft/contexts.h"
#include "runtime/libweft/emit.h"

enum { SAVED_SIZE = 168 };

/* The state of a span in progress. It lies in the program's struct weft_span. */
struct __attribute__((may_alias)) span {
	struct span_entry entry;
	target_set exit_targets; /* the targets that are known to get the exit */
	/*
	 * The targets whose filter is evaluated at the exit. The members below are set only if
	 * there are any, or if a target has formulas to evaluate at the exit.
	 */
	target_set undecided_targets;
	uint64_t entered_ns;
	/* The undecided targets whose filter is split, since a field was truncated. */
	target_set split_targets;
	uint16_t saved_size;
	bool is_truncated;
	/* The entry's fields, as a ring stores them, and after `saved_size` the carried results. */
	char saved[SAVED_SIZE];
};

_Static_assert(sizeof(struct span) <= sizeof(((struct weft_span *)0)->state_),
	       "a span must hold its state");

static const struct split_filter *first_split(const struct binding *binding, target_set targets)
{
	return &binding->targets[__builtin_ctz(targets)].event_filter->split;
}

/*
 * Chooses the split targets whose carried results fit in `room` beside the entry's numbers. Returns
 * the total size of those results.
 */
static size_t choose_split_targets(struct span *span, const struct binding *binding, size_t room)
{
	const struct emit_plan *plan = &binding->plan;
	for (unsigned i = 0; i < plan->field_count; i++)
		room -= plan->shapes[i] == SHAPE_NUMBER ? plan->sizes[i] : 0;
	size_t taken = 0;
	for (target_set rest = span->undecided_targets; rest; rest &= rest - 1) {
		size_t size = first_split(binding, rest)->carried_size;
		if (size && taken + size <= room) {
			span->split_targets |= 1U << __builtin_ctz(rest);
			taken += size;
		}
	}
	return taken;
}

/*
 * For a span whose saved fields were truncated: saves the fields again in less room, and stores the
 * carried results of the split filters after them.
 */
static __attribute__((noinline)) void carry_results(struct span *span,
						    const struct binding *binding,
						    const uint64_t *values, size_t room,
						    struct gather *gather)
{
	size_t taken = choose_split_targets(span, binding, room);
	if (!taken)
		return;
	gather_fields(gather, &binding->plan, room - taken, NULL, values);
	span->saved_size = pieces_copy(span->saved, gather->pieces) - span->saved;

	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_CARRIED] = (uintptr_t)(span->saved + span->saved_size);
	for (target_set rest = span->split_targets; rest; rest &= rest - 1) {
		const struct split_filter *split = first_split(binding, rest);
		program_run(&split->at_entry, values, extras);
		extras[EXTRA_CARRIED] += split->carried_size;
	}
}

static __attribute__((noinline)) void save_fields(struct span *span, const struct binding *binding,
						  const uint64_t *values)
{
	const struct emit_plan *plan = &binding->plan;
	size_t room = SAVED_SIZE;
	for (unsigned i = 0; i < plan->field_count; i++)
		room -= plan->shapes[i] == SHAPE_NUMBER ? 0 : sizeof(uint32_t);
	struct gather gather;
	gather_fields(&gather, plan, room, NULL, values);
	span->saved_size = pieces_copy(span->saved, gather.pieces) - span->saved;
	span->is_truncated = gather.payload.is_truncated;
	span->split_targets = 0;
	if (unlikely(span->is_truncated))
		carry_results(span, binding, values, room, &gather);
	span->entered_ns = thread_now(RECORD_CLOCK_MONOTONIC);
}

static __attribute__((noinline)) target_set filter_entry(struct binding *binding,
							 const uint64_t *values, struct span *span)
{
	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_SPAN_ID] = span->entry.id;
	target_set entries = emit_filter_targets(binding, FILTER_ENTRY, values, extras);
	span->exit_targets = emit_filter_targets(binding, FILTER_EXIT, values, extras);
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (span->exit_targets >> i & 1 && !(entries >> i & 1))
			*span_entry_time(&span->entry, binding, i) =
				thread_now(target->attachment->clock);
		if (!(span->exit_targets >> i & 1) && target->pair_type != TYPE_UNSELECTED)
			span->undecided_targets |= 1U << i;
	}
	if (span->undecided_targets || span->exit_targets & binding->plan.formula_targets)
		save_fields(span, binding, values);
	return entries;
}

static __attribute__((noinline)) target_set count_entry(struct binding *binding, target_set entries,
							const uint64_t *values,
							const struct span *span)
{
	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_SPAN_ID] = span->entry.id;
	return emit_to_counting_targets(binding, entries, FILTER_ENTRY, values, extras);
}

void weft_begin_(struct weft_event_ *event, const uint64_t *values, struct weft_span *into)
{
	struct binding *binding = binding_of(event);
	thread_enter();
	scoped_caller(CALLER_OF_THIS, NULL);
	struct span *span = (struct span *)into->state_;
	span->entry.id = thread_new_span_id();
	span->exit_targets = ~0U;
	span->undecided_targets = 0;
	target_set entries = binding->plan.has_event_filters ? filter_entry(binding, values, span) :
							       ~0U;
	if (unlikely(binding->plan.counting_targets))
		entries = count_entry(binding, entries, values, span);
	if (entries)
		emit_to_targets(binding, entries, values, &span->entry);
	// The exit goes to the recorders that saw the entry, whatever has been published since.
	into->binding_ = span->exit_targets || span->undecided_targets ? binding : NULL;
}

static void load_saved_fields(const struct span *span, const struct emit_plan *plan,
			      uint64_t *words)
{
	const char *at = span->saved;
	for (unsigned i = 0; i < plan->field_count; i++) {
		uint32_t size = plan->sizes[i];
		if (plan->shapes[i] == SHAPE_NUMBER) {
			uint64_t word = 0;
			pieces_copy((char *)&word, (struct piece[]){ { at, size }, { NULL, 0 } });
			*words++ = number_widen(word, size, plan->signed_fields >> i & 1);
		} else {
			__builtin_memcpy(&size, at, sizeof(size));
			*words++ = (uintptr_t)(at += sizeof(size));
			*words++ = size / plan->sizes[i];
		}
		at += size;
	}
}

/*
 * Returns whether truncation may have changed the outcome for a target: the whole field might have
 * passed its filter, or made another key.
 */
static bool truncation_matters(const struct binding *binding, const struct span *span,
			       target_set passed, unsigned index)
{
	const struct event_filter *event_filter = binding->targets[index].event_filter;
	if ((span->undecided_targets & ~passed) >> index & 1)
		return span->split_targets >> index & 1 ?
			       event_filter->split.at_exit.reads_varlen :
			       event_filter->programs[FILTER_PAIR].reads_varlen;
	return ((span->exit_targets | passed) & binding->plan.formula_targets) >> index & 1 &&
	       event_filter->formulas[1].reads_varlen;
}

/* Returns the split targets whose filter accepts the span. */
static __attribute__((noinline)) target_set filter_split_targets(const struct binding *binding,
								 const struct span *span,
								 const uint64_t *words,
								 uint64_t *extras)
{
	target_set passed = 0;
	extras[EXTRA_CARRIED] = (uintptr_t)(span->saved + span->saved_size);
	for (target_set rest = span->split_targets; rest; rest &= rest - 1) {
		unsigned index = __builtin_ctz(rest);
		const struct split_filter *split = first_split(binding, rest);
		if (split->at_exit.reads_extras)
			contexts_read(binding->targets[index].attachment, extras + EXTRA_CONTEXTS);
		passed |= (target_set)program_run(&split->at_exit, words, extras) << index;
		extras[EXTRA_CARRIED] += split->carried_size;
	}
	return passed;
}

static __attribute__((noinline)) void filter_exit(struct binding *binding, const struct span *span,
						  int64_t ret)
{
	uint64_t words[2 * FIELD_CODES_MAX];
	load_saved_fields(span, &binding->plan, words);
	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_SPAN_ID] = span->entry.id;
	extras[EXTRA_DURATION] = thread_now(RECORD_CLOCK_MONOTONIC) - span->entered_ns;
	extras[EXTRA_RET] = ret;
	target_set passed = span->undecided_targets & ~span->split_targets;
	if (passed)
		passed &= emit_filter_targets(binding, FILTER_PAIR, words, extras);
	if (unlikely(span->split_targets))
		passed |= filter_split_targets(binding, span, words, extras);
	emit_to_counting_targets(binding, span->exit_targets & binding->plan.formula_targets,
				 FILTER_EXIT, words, extras);
	target_set targets = emit_to_counting_targets(binding, passed, FILTER_PAIR, words, extras);
	const struct piece pieces[] = {
		{ &extras[EXTRA_SPAN_ID], 3 * sizeof(*extras) },
		{ span->saved, span->saved_size },
		{ NULL, 0 },
	};
	struct payload payload = { pieces, pieces[0].size + pieces[1].size, span->is_truncated };
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		struct buffer_header *header = target->attachment->buffer.header;
		if (targets >> i & 1)
			ring_write(binding, target->attachment, target->pair_type, &payload);
		else if (span->is_truncated && header &&
			 truncation_matters(binding, span, passed, i))
			add_relaxed(&header->counters[COUNTER_TRUNCATED], 1);
	}
}

void weft_end_(struct weft_span *from, int64_t ret)
{
	thread_enter();
	scoped_caller(CALLER_OF_THIS, NULL);
	struct binding *binding = (struct binding *)from->binding_;
	from->binding_ = NULL;
	struct span *span = (struct span *)from->state_;
	const struct emit_plan *plan = &binding->plan;
	if (unlikely(plan->counting_targets))
		emit_to_counting_targets(binding, span->exit_targets & ~plan->formula_targets,
					 FILTER_EXIT, NULL, NULL);
	for (unsigned i = 0; i < plan->target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (!((span->exit_targets & ~plan->counting_targets) >> i & 1) ||
		    target->exit_type == TYPE_UNSELECTED)
			continue;
		uint64_t fields[4] = { span->entry.id, *span_entry_time(&span->entry, binding, i),
				       ret };
		ring_write_staged(binding, target->attachment, target->exit_type, fields,
				  3 * sizeof(*fields));
	}
	if (unlikely(span->undecided_targets || span->exit_targets & plan->formula_targets))
		filter_exit(binding, span, ret);
}
