/* weft_emit_(), which weft.h calls for an event that a rule selects, and the paths behind it. */
#include "runtime/libweft/emit.h"

#include "runtime/libweft/contexts.h"
#include "runtime/libweft/count.h"

/*
 * To stage an event is to lay out its fields here, on the stack, so that a restartable sequence can
 * copy them to the ring in one loop.
 */
struct staging_buffer {
	_Alignas(16) char bytes[STAGING_SIZE + 16];
};

/* Variable-length fields must end here, to leave room for any numbers and lengths that follow. */
enum { STAGING_VARLEN_END = STAGING_SIZE - FIELD_CODES_MAX * sizeof(uint64_t) };

/* Copies a field that is short enough to be staged. This is faster than a call to memcpy(). */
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

static always_inline unsigned first_code(uint64_t field_codes)
{
	return field_codes % (1 << FIELD_CODE_BITS);
}

/*
 * Lays out the numbers up to the next variable-length field, and returns their size. It may write
 * up to 7 bytes beyond them.
 */
static always_inline size_t stage_numbers(char *into, uint64_t *field_codes,
					  const uint64_t **values)
{
	size_t size = 0;
	for (; first_code(*field_codes) - 1 < FIELD_CODE_NUMBER_MAX;
	     *field_codes >>= FIELD_CODE_BITS) {
		// The low bytes come first, and the next field overwrites the others.
		__builtin_memcpy(into + size, (*values)++, sizeof(**values));
		size += first_code(*field_codes);
	}
	return size;
}

static always_inline struct piece varlen_take(uint64_t *field_codes, const uint64_t **values)
{
	unsigned code = first_code(*field_codes);
	*field_codes >>= FIELD_CODE_BITS;
	return field_take(code == FIELD_CODE_STRING, 1 << code % 4, values);
}

/* Lays out all fields from the offset `at`. Returns their end, or -1 if they do not fit. */
static always_inline ptrdiff_t stage_fields(struct staging_buffer *stage, size_t at,
					    uint64_t field_codes, const uint64_t *values)
{
	for (;;) {
		at += stage_numbers(stage->bytes + at, &field_codes, &values);
		if (!field_codes)
			return (ptrdiff_t)at;
		struct piece varlen = varlen_take(&field_codes, &values);
		uint32_t length = varlen.size;
		if (unlikely(at + sizeof(length) + varlen.size > STAGING_VARLEN_END))
			return -1;
		__builtin_memcpy(stage->bytes + at, &length, sizeof(length));
		copy_short(stage->bytes + at + sizeof(length), varlen.data, length);
		at += sizeof(length) + length;
	}
}

static __attribute__((noinline)) void emit_large(struct binding *binding, target_set targets,
						 const uint64_t *values, struct span_entry *span)
{
	struct gather gather;
	gather_fields(&gather, &binding->plan, EVENT_BYTES_MAX, span ? &span->id : NULL, values);
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (!(targets >> i & 1))
			continue;
		uint64_t time =
			ring_write(binding, target->attachment, target->type, &gather.payload);
		if (span)
			*span_entry_time(span, binding, i) = time;
	}
}

void emit_to_targets(struct binding *binding, target_set targets, const uint64_t *values,
		     struct span_entry *span)
{
	struct staging_buffer stage;
	if (span)
		__builtin_memcpy(stage.bytes, &span->id, sizeof(span->id));
	ptrdiff_t size = binding->plan.field_count > FIELD_CODES_MAX ?
				 -1 :
				 stage_fields(&stage, span ? sizeof(span->id) : 0,
					      binding->plan.field_codes, values);
	if (unlikely(size < 0)) {
		emit_large(binding, targets, values, span);
		return;
	}
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		if (!(targets >> i & 1))
			continue;
		uint64_t time =
			ring_write_staged(binding, target->attachment, target->type, &stage, size);
		if (span)
			*span_entry_time(span, binding, i) = time;
	}
}

target_set emit_filter_targets(const struct binding *binding, enum filter_stage stage,
			       const uint64_t *values, uint64_t extras[APPLICATION_EXTRAS])
{
	target_set targets = 0;
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct binding_target *target = &binding->targets[i];
		const struct filter_program *filter =
			target->event_filter ? &target->event_filter->programs[stage] : NULL;
		if (filter && filter->reads_extras)
			contexts_read(target->attachment, extras + EXTRA_CONTEXTS);
		targets |= (target_set)(!filter || program_run(filter, values, extras)) << i;
	}
	return targets;
}

target_set emit_to_counting_targets(struct binding *binding, target_set targets,
				    enum filter_stage stage, const uint64_t *values,
				    uint64_t extras[APPLICATION_EXTRAS])
{
	for (target_set rest = targets & binding->plan.counting_targets; rest; rest &= rest - 1) {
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
	return targets & ~binding->plan.counting_targets &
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
	if (unlikely(binding->plan.counting_targets))
		targets = emit_to_counting_targets(binding, targets, FILTER_ENTRY, values, extras);
	if (targets)
		emit_to_targets(binding, targets, values, NULL);
}

/* Each fast path is a function of its own, so that none saves the registers that another needs. */
static __attribute__((noinline)) void emit_numbers(struct binding *binding, const uint64_t *values)
{
	struct commit commit;
	if (unlikely(!ring_begin_commit(binding->targets[0].attachment, &commit) ||
		     !ring_place_commit(binding->targets[0].attachment, binding->targets[0].type,
					binding->plan.numbers_size, &commit) ||
		     !rseq_commit_numbers(&commit, binding->plan.field_codes, values)))
		emit_to_targets(binding, 1, values, NULL);
}

static __attribute__((noinline)) void emit_one_varlen(struct binding *binding,
						      const uint64_t *values)
{
	struct split_payload parts;
	uint64_t field_codes = binding->plan.field_codes;
	const uint64_t *next = values;
	parts.before_size = stage_numbers(parts.before, &field_codes, &next);
	parts.varlen = varlen_take(&field_codes, &next);
	parts.after_size = stage_numbers(parts.after, &field_codes, &next);
	size_t size = parts.before_size + sizeof(uint32_t) + parts.varlen.size + parts.after_size;
	const struct binding_target *target = binding->targets;
	struct commit commit;
	if (unlikely(size > STAGING_SIZE ||
		     !ring_prepare_commit(target->attachment, target->type, size, &commit) ||
		     !rseq_commit_split_payload(&commit, &parts)))
		emit_large(binding, 1, values, NULL);
}

static __attribute__((noinline)) void emit_counting(struct binding *binding, const uint64_t *values)
{
	const struct binding_target *target = binding->targets;
	if (binding->plan.path == EMIT_PATH_COUNT_FIELDS)
		count_fields(binding, values);
	else if (unlikely(!count_fast(target->attachment, target->type)))
		count_event(binding, target->attachment, target->type, NULL, values, NULL);
}

static always_inline void emit_by_path(struct binding *binding, const uint64_t *values,
				       CALLER_PARAMETERS, const void *site)
{
	if (unlikely(binding->plan.path > EMIT_PATH_GENERAL))
		emit_counting(binding, values);
	else if (unlikely(!thread_is_current() || binding->plan.path == EMIT_PATH_GENERAL))
		emit_general(binding, values, ip, sp, fp, site);
	else if (binding->plan.path == EMIT_PATH_NUMBERS)
		emit_numbers(binding, values);
	else
		emit_one_varlen(binding, values);
}

static __attribute__((noinline)) void emit_filtered(struct binding *binding, const uint64_t *values,
						    CALLER_PARAMETERS, const void *site)
{
	if (program_run(&binding->plan.filter, values, NULL))
		emit_by_path(binding, values, ip, sp, fp, site);
}

static always_inline void emit(const struct weft_event_ *event, const uint64_t *values,
			       CALLER_PARAMETERS, const void *site)
{
	struct binding *binding = binding_of(event);
	if (unlikely(binding->plan.filter.code))
		emit_filtered(binding, values, ip, sp, fp, site);
	else
		emit_by_path(binding, values, ip, sp, fp, site);
}

void emit_for_caller(const struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
		     const void *site)
{
	emit(event, values, ip, sp, fp, site);
}

void weft_emit_(struct weft_event_ *event, const uint64_t *values)
{
	emit(event, values, CALLER_OF_THIS, NULL);
}
