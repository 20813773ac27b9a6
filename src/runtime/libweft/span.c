/* The calls that weft.h makes for a span that is selected. */
#include <weft.h>

#include "runtime/libweft/contexts.h"
#include "runtime/libweft/emit.h"

enum { KEPT_SIZE = 168 };

struct __attribute__((may_alias)) span {
	struct span_mark mark;
	target_set followers; /* that get the exit */
	target_set undecided; /* whose filter is evaluated at the exit; only for them is the rest
				 set */
	uint64_t began_ns;
	target_set carriers; /* whose filter is split, because a field was cut */
	uint16_t kept_size;
	bool is_truncated;
	/* The entry's fields, as a ring stores them, and after kept_size the carriers' results. */
	char kept[KEPT_SIZE];
};

_Static_assert(sizeof(struct span) <= sizeof(((struct weft_span *)0)->state_), "a span must hold "
									       "its state");

static const struct split_filter *first_split(const struct binding *binding, target_set targets)
{
	return &binding->targets[__builtin_ctz(targets)].event_filter->split;
}

/* Chooses the carriers whose results fit beside the numbers, and returns their total size. */
static size_t choose_carriers(struct span *span, const struct binding *binding, size_t room)
{
	const struct emit_plan *plan = &binding->plan;
	for (unsigned i = 0; i < plan->field_count; i++)
		room -= plan->shapes[i] == SHAPE_NUMBER ? plan->sizes[i] : 0;
	size_t taken = 0;
	for (target_set rest = span->undecided; rest; rest &= rest - 1) {
		size_t size = first_split(binding, rest)->carried_size;
		if (size && taken + size <= room) {
			span->carriers |= 1U << __builtin_ctz(rest);
			taken += size;
		}
	}
	return taken;
}

/* For a span that was cut: keeps its fields again in less room, and the results after them. */
static __attribute__((noinline)) void carry_results(struct span *span,
						    const struct binding *binding,
						    const uint64_t *values, size_t room,
						    struct gather *gather)
{
	size_t taken = choose_carriers(span, binding, room);
	if (!taken)
		return;
	gather_fields(gather, &binding->plan, room - taken, NULL, values);
	span->kept_size = pieces_copy(span->kept, gather->pieces) - span->kept;

	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_CARRIED] = (uintptr_t)(span->kept + span->kept_size);
	for (target_set rest = span->carriers; rest; rest &= rest - 1) {
		const struct split_filter *split = first_split(binding, rest);
		program_run(&split->at_entry, values, extras);
		extras[EXTRA_CARRIED] += split->carried_size;
	}
}

static __attribute__((noinline)) void keep_fields(struct span *span, const struct binding *binding,
						  const uint64_t *values)
{
	const struct emit_plan *plan = &binding->plan;
	size_t room = KEPT_SIZE;
	for (unsigned i = 0; i < plan->field_count; i++)
		room -= plan->shapes[i] == SHAPE_NUMBER ? 0 : sizeof(uint32_t);
	struct gather gather;
	gather_fields(&gather, plan, room, NULL, values);
	span->kept_size = pieces_copy(span->kept, gather.pieces) - span->kept;
	span->is_truncated = gather.payload.is_truncated;
	span->carriers = 0;
	if (unlikely(span->is_truncated))
		carry_results(span, binding, values, room, &gather);
	span->began_ns = thread_now(RECORD_CLOCK_MONOTONIC);
}

static __attribute__((noinline)) target_set filter_entry(struct binding *binding,
							 const uint64_t *values, struct span *span)
{
	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_SPAN_ID] = span->mark.id;
	target_set entries = emit_filter_targets(binding, FILTER_ENTRY, values, extras);
	span->followers = emit_filter_targets(binding, FILTER_EXIT, values, extras);
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (span->followers >> i & 1 && !(entries >> i & 1))
			*span_began(&span->mark, binding, i) =
				thread_now(target->attachment->clock);
		if (!(span->followers >> i & 1) && target->pair_type != TYPE_UNSELECTED)
			span->undecided |= 1U << i;
	}
	if (span->undecided || span->followers & binding->plan.formula_counters)
		keep_fields(span, binding, values);
	return entries;
}

static __attribute__((noinline)) target_set count_entry(struct binding *binding, target_set entries,
							const uint64_t *values,
							const struct span *span)
{
	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_SPAN_ID] = span->mark.id;
	return emit_count(binding, entries, FILTER_ENTRY, values, extras);
}

void weft_begin_(struct weft_event_ *event, const uint64_t *values, struct weft_span *into)
{
	struct binding *binding = binding_of(event);
	thread_enter();
	scoped_caller(CALLER_OF_THIS, NULL);
	struct span *span = (struct span *)into->state_;
	span->mark.id = thread_new_span_id();
	span->followers = ~0U;
	span->undecided = 0;
	target_set entries = binding->plan.has_event_filters ? filter_entry(binding, values, span) :
							       ~0U;
	if (unlikely(binding->plan.counters))
		entries = count_entry(binding, entries, values, span);
	if (entries)
		emit_to(binding, entries, values, &span->mark);
	// The exit goes to the sessions that saw the entry, whatever has been posted since.
	into->binding_ = span->followers || span->undecided ? binding : NULL;
}

static void recall_fields(const struct span *span, const struct emit_plan *plan, uint64_t *words)
{
	const char *at = span->kept;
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

/* The whole of a field might have passed a filter, or made another key. */
static bool truncation_matters(const struct binding *binding, const struct span *span,
			       target_set passed, unsigned index)
{
	const struct event_filter *event_filter = binding->targets[index].event_filter;
	if ((span->undecided & ~passed) >> index & 1)
		return span->carriers >> index & 1 ? event_filter->split.at_exit.reads_runs :
						     event_filter->programs[FILTER_PAIR].reads_runs;
	return ((span->followers | passed) & binding->plan.formula_counters) >> index & 1 &&
	       event_filter->formulas[1].reads_runs;
}

/* Returns the carriers whose filter passes. */
static __attribute__((noinline)) target_set filter_carriers(const struct binding *binding,
							    const struct span *span,
							    const uint64_t *words, uint64_t *extras)
{
	target_set passed = 0;
	extras[EXTRA_CARRIED] = (uintptr_t)(span->kept + span->kept_size);
	for (target_set rest = span->carriers; rest; rest &= rest - 1) {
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
	uint64_t words[2 * STEPS_MAX];
	recall_fields(span, &binding->plan, words);
	uint64_t extras[APPLICATION_EXTRAS];
	extras[EXTRA_SPAN_ID] = span->mark.id;
	extras[EXTRA_DURATION] = thread_now(RECORD_CLOCK_MONOTONIC) - span->began_ns;
	extras[EXTRA_RET] = ret;
	target_set passed = span->undecided & ~span->carriers;
	if (passed)
		passed &= emit_filter_targets(binding, FILTER_PAIR, words, extras);
	if (unlikely(span->carriers))
		passed |= filter_carriers(binding, span, words, extras);
	emit_count(binding, span->followers & binding->plan.formula_counters, FILTER_EXIT, words,
		   extras);
	target_set targets = emit_count(binding, passed, FILTER_PAIR, words, extras);
	const struct piece pieces[] = {
		{ &extras[EXTRA_SPAN_ID], 3 * sizeof(*extras) },
		{ span->kept, span->kept_size },
		{ NULL, 0 },
	};
	struct payload payload = { pieces, pieces[0].size + pieces[1].size, span->is_truncated };
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		struct buffer_header *header = target->attachment->buffer.header;
		if (targets >> i & 1)
			writer_put(binding, target->attachment, target->pair_type, &payload);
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
	if (unlikely(plan->counters))
		emit_count(binding, span->followers & ~plan->formula_counters, FILTER_EXIT, NULL,
			   NULL);
	for (unsigned i = 0; i < plan->target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (!((span->followers & ~plan->counters) >> i & 1) ||
		    target->exit_type == TYPE_UNSELECTED)
			continue;
		uint64_t fields[4] = { span->mark.id, *span_began(&span->mark, binding, i), ret };
		writer_put_staged(binding, target->attachment, target->exit_type, fields,
				  3 * sizeof(*fields));
	}
	if (unlikely(span->undecided || span->followers & plan->formula_counters))
		filter_exit(binding, span, ret);
}
