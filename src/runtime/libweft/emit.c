/* The call that weft.h makes for an event that is selected. */
#include "runtime/libweft/emit.h"

#include "runtime/libweft/contexts.h"
#include "runtime/libweft/count.h"

struct stage {
	_Alignas(16) char bytes[STAGE_SIZE + 16];
};

/* Leaves room for whatever numbers and lengths may follow. */
enum { STAGE_RUNS_END = STAGE_SIZE - STEPS_MAX * sizeof(uint64_t) };

/* For the short runs that can be staged, this beats a call to memcpy(). */
static always_inline void copy_short(char *into, const char *from, size_t size)
{
	if (likely(size >= 16)) {
		__builtin_memcpy(into, from, 16);
		for (size_t at = 16; unlikely(at < size - 16); at += 16)
			__builtin_memcpy(into + at, from + at, 16);
		__builtin_memcpy(into + size - 16, from + size - 16, 16);
	} else if (size >= 8) {
		__builtin_memcpy(into, from, 8);
		__builtin_memcpy(into + size - 8, from + size - 8, 8);
	} else if (size >= 4) {
		__builtin_memcpy(into, from, 4);
		__builtin_memcpy(into + size - 4, from + size - 4, 4);
	} else if (size) {
		into[0] = from[0];
		into[size / 2] = from[size / 2];
		into[size - 1] = from[size - 1];
	}
}

static always_inline unsigned step_of(uint64_t steps)
{
	return steps % (1 << STEP_BITS);
}

/* Lays out the numbers up to the next other field, and gives their size. It writes 7 bytes more. */
static always_inline size_t stage_numbers(char *into, uint64_t *steps, const uint64_t **values)
{
	size_t size = 0;
	for (; step_of(*steps) - 1 < STEP_NUMBER_MAX; *steps >>= STEP_BITS) {
		// The low bytes come first, and the next field overwrites the others.
		__builtin_memcpy(into + size, (*values)++, sizeof(**values));
		size += step_of(*steps);
	}
	return size;
}

static always_inline struct piece run_take(uint64_t *steps, const uint64_t **values)
{
	unsigned step = step_of(*steps);
	*steps >>= STEP_BITS;
	return field_take(step == STEP_STRING, 1 << step % 4, values);
}

/* Lays the fields out from an offset, and gives their end, or -1 if they are too large. */
static always_inline ptrdiff_t stage_fields(struct stage *stage, size_t at, uint64_t steps,
					    const uint64_t *values)
{
	for (;;) {
		at += stage_numbers(stage->bytes + at, &steps, &values);
		if (!steps)
			return (ptrdiff_t)at;
		struct piece run = run_take(&steps, &values);
		uint32_t length = run.size;
		if (unlikely(at + sizeof(length) + run.size > STAGE_RUNS_END))
			return -1;
		__builtin_memcpy(stage->bytes + at, &length, sizeof(length));
		copy_short(stage->bytes + at + sizeof(length), run.data, length);
		at += sizeof(length) + length;
	}
}

static __attribute__((noinline)) void emit_large(struct binding *binding, target_set targets,
						 const uint64_t *values, struct span_mark *span)
{
	struct gather gather;
	gather_fields(&gather, &binding->plan, EVENT_BYTES_MAX, span ? &span->id : NULL, values);
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (!(targets >> i & 1))
			continue;
		uint64_t time =
			writer_put(binding, target->attachment, target->type, &gather.payload);
		if (span)
			*span_began(span, binding, i) = time;
	}
}

void emit_to(struct binding *binding, target_set targets, const uint64_t *values,
	     struct span_mark *span)
{
	struct stage stage;
	if (span)
		__builtin_memcpy(stage.bytes, &span->id, sizeof(span->id));
	ptrdiff_t size = binding->plan.field_count > STEPS_MAX ?
				 -1 :
				 stage_fields(&stage, span ? sizeof(span->id) : 0,
					      binding->plan.steps, values);
	if (unlikely(size < 0)) {
		emit_large(binding, targets, values, span);
		return;
	}
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (!(targets >> i & 1))
			continue;
		uint64_t time =
			writer_put_staged(binding, target->attachment, target->type, &stage, size);
		if (span)
			*span_began(span, binding, i) = time;
	}
}

target_set emit_filter_targets(const struct binding *binding, enum filter_stage stage,
			       const uint64_t *values, uint64_t extras[APPLICATION_EXTRAS])
{
	target_set targets = 0;
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		const struct program *filter =
			target->event_filter ? &target->event_filter->programs[stage] : NULL;
		if (filter && filter->reads_extras)
			contexts_read(target->attachment, extras + EXTRA_CONTEXTS);
		targets |= (target_set)(!filter || program_run(filter, values, extras)) << i;
	}
	return targets;
}

target_set emit_count(struct binding *binding, target_set targets, enum filter_stage stage,
		      const uint64_t *values, uint64_t extras[APPLICATION_EXTRAS])
{
	for (target_set rest = targets & binding->plan.counters; rest; rest &= rest - 1) {
		const struct binding_target *target = &binding->targets[__builtin_ctz(rest)];
		const struct bound_formulas *formulas =
			target->event_filter && target->event_filter->formulas ?
				&target->event_filter->formulas[stage != FILTER_ENTRY] :
				NULL;
		if (formulas && formulas->reads_extras)
			contexts_read(target->attachment, extras + EXTRA_CONTEXTS);
		uint32_t type = stage == FILTER_ENTRY ? target->type :
				stage == FILTER_EXIT  ? target->exit_type :
							target->pair_type;
		count_event(binding, target->attachment, type, formulas, values, extras);
	}
	return targets & ~binding->plan.counters &
	       (target_set)((1ULL << binding->plan.target_count) - 1);
}

static __attribute__((noinline)) void emit_general(struct binding *binding, const uint64_t *values,
						   CALLER_PARAMETERS, const void *site)
{
	thread_enter();
	scoped_caller(ip, sp, fp, site);
	uint64_t extras[APPLICATION_EXTRAS];
	target_set targets = binding->plan.has_event_filters ?
				     emit_filter_targets(binding, FILTER_ENTRY, values, extras) :
				     ~0U;
	if (unlikely(binding->plan.counters))
		targets = emit_count(binding, targets, FILTER_ENTRY, values, extras);
	if (targets)
		emit_to(binding, targets, values, NULL);
}

/* The shorter routes each have a function, so that none saves the registers that another needs. */
static __attribute__((noinline)) void emit_numbers(struct binding *binding, const uint64_t *values)
{
	struct stage stage;
	uint64_t steps = binding->plan.steps;
	const uint64_t *next = values;
	size_t size = stage_numbers(stage.bytes, &steps, &next);
	const struct binding_target *target = binding->targets;
	struct commit commit;
	if (unlikely(!writer_prepare(target->attachment, target->type, size, &commit) ||
		     !rseq_commit_staged(&commit, &stage, size)))
		writer_put_one(binding, target->attachment, target->type, &stage, size);
}

static __attribute__((noinline)) void emit_one_run(struct binding *binding, const uint64_t *values)
{
	struct split_payload parts;
	uint64_t steps = binding->plan.steps;
	const uint64_t *next = values;
	parts.before_size = stage_numbers(parts.before, &steps, &next);
	parts.run = run_take(&steps, &next);
	parts.after_size = stage_numbers(parts.after, &steps, &next);
	size_t size = parts.before_size + sizeof(uint32_t) + parts.run.size + parts.after_size;
	const struct binding_target *target = binding->targets;
	struct commit commit;
	if (unlikely(size > STAGE_SIZE ||
		     !writer_prepare(target->attachment, target->type, size, &commit) ||
		     !rseq_commit_split_payload(&commit, &parts)))
		emit_large(binding, 1, values, NULL);
}

static __attribute__((noinline)) void emit_counted(struct binding *binding, const uint64_t *values)
{
	const struct binding_target *target = binding->targets;
	if (binding->plan.route == ROUTE_COUNT_FIELDS)
		count_fields(binding, values);
	else if (unlikely(!count_quickly(target->attachment, target->type)))
		count_event(binding, target->attachment, target->type, NULL, values, NULL);
}

static always_inline void emit_by_route(struct binding *binding, const uint64_t *values,
					CALLER_PARAMETERS, const void *site)
{
	if (unlikely(binding->plan.route > ROUTE_GENERAL))
		emit_counted(binding, values);
	else if (unlikely(!thread_is_current() || binding->plan.route == ROUTE_GENERAL))
		emit_general(binding, values, ip, sp, fp, site);
	else if (binding->plan.route == ROUTE_NUMBERS)
		emit_numbers(binding, values);
	else
		emit_one_run(binding, values);
}

static __attribute__((noinline)) void emit_filtered(struct binding *binding, const uint64_t *values,
						    CALLER_PARAMETERS, const void *site)
{
	if (program_run(&binding->plan.filter, values, NULL))
		emit_by_route(binding, values, ip, sp, fp, site);
}

static always_inline void emit(const struct weft_event_ *event, const uint64_t *values,
			       CALLER_PARAMETERS, const void *site)
{
	struct binding *binding = binding_of(event);
	if (unlikely(binding->plan.filter.code))
		emit_filtered(binding, values, ip, sp, fp, site);
	else
		emit_by_route(binding, values, ip, sp, fp, site);
}

void emit_for(const struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
	      const void *site)
{
	emit(event, values, ip, sp, fp, site);
}

void weft_emit_(struct weft_event_ *event, const uint64_t *values)
{
	emit(event, values, CALLER_OF_THIS, NULL);
}
