/* The calls that weft.h makes for an event or a span that is selected. */
#include <weft.h>

#include "lib/gather.h"

/* Each session stamps the entry itself. Beyond this many, those with one clock share a stamp. */
enum { OWN_STAMPS = 4 };

struct span_state {
	uint64_t id;
	uint64_t began[OWN_STAMPS + POSTED_CLOCKS];
};

static always_inline uint64_t *span_began(struct span_state *span, const struct binding *binding,
					  unsigned target)
{
	return &span->began[target < OWN_STAMPS ?
				    target :
				    OWN_STAMPS + binding->targets[target].attachment->clock];
}

_Static_assert(sizeof(struct span_state) <= sizeof(((struct weft_span *)0)->state_),
	       "a span must hold its state");

struct stage {
	_Alignas(16) char bytes[STAGE_SIZE + 16];
};

/* Leaves room for whatever numbers and lengths may follow. */
enum { STAGE_RUNS_END = STAGE_SIZE - DECLARED_FIELDS_MAX * sizeof(uint64_t) };

static always_inline struct binding *binding_of(const struct weft_event_ *event)
{
	return (struct binding *)__atomic_load_n(&event->binding, __ATOMIC_ACQUIRE);
}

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

static __attribute__((noinline)) void emit_large(struct binding *binding, const uint64_t *values,
						 struct span_state *span)
{
	struct gather gather;
	gather_fields(&gather, &binding->plan, span ? &span->id : NULL, values);
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct target *target = &binding->targets[i];
		uint64_t time =
			writer_put(binding, target->attachment, target->type, &gather.payload);
		if (span)
			*span_began(span, binding, i) = time;
	}
}

/* Serves any event. span is NULL for a plain one. */
static __attribute__((noinline)) void emit(struct binding *binding, const uint64_t *values,
					   struct span_state *span)
{
	struct stage stage;
	if (span)
		__builtin_memcpy(stage.bytes, &span->id, sizeof(span->id));
	ptrdiff_t size =
		stage_fields(&stage, span ? sizeof(span->id) : 0, binding->plan.steps, values);
	if (unlikely(size < 0)) {
		emit_large(binding, values, span);
		return;
	}
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct target *target = &binding->targets[i];
		uint64_t time =
			writer_put_staged(binding, target->attachment, target->type, &stage, size);
		if (span)
			*span_began(span, binding, i) = time;
	}
}

/* The shorter routes each have a function, so that none saves the registers that another needs. */
static __attribute__((noinline)) void emit_numbers(struct binding *binding, const uint64_t *values)
{
	struct stage stage;
	uint64_t steps = binding->plan.steps;
	const uint64_t *next = values;
	size_t size = stage_numbers(stage.bytes, &steps, &next);
	const struct target *target = binding->targets;
	struct commit commit;
	if (unlikely(!writer_prepare(target->attachment, target->type, size, &commit) ||
		     !rseq_commit_staged(&commit, &stage, size)))
		writer_put_one(binding, target->attachment, target->type, &stage, size);
}

static __attribute__((noinline)) void emit_one_run(struct binding *binding, const uint64_t *values)
{
	struct sandwich parts;
	uint64_t steps = binding->plan.steps;
	const uint64_t *next = values;
	parts.before_size = stage_numbers(parts.before, &steps, &next);
	parts.run = run_take(&steps, &next);
	parts.after_size = stage_numbers(parts.after, &steps, &next);
	size_t size = parts.before_size + sizeof(uint32_t) + parts.run.size + parts.after_size;
	const struct target *target = binding->targets;
	struct commit commit;
	if (unlikely(size > STAGE_SIZE ||
		     !writer_prepare(target->attachment, target->type, size, &commit) ||
		     !rseq_commit_sandwich(&commit, &parts)))
		emit_large(binding, values, NULL);
}

static __attribute__((noinline)) void emit_first(struct binding *binding, const uint64_t *values)
{
	thread_refresh();
	emit(binding, values, NULL);
}

void weft_emit_(struct weft_event_ *event, const uint64_t *values)
{
	struct binding *binding = binding_of(event);
	if (unlikely(!thread_is_current()))
		emit_first(binding, values);
	else if (binding->plan.route == ROUTE_NUMBERS)
		emit_numbers(binding, values);
	else if (likely(binding->plan.route == ROUTE_ONE_RUN))
		emit_one_run(binding, values);
	else
		emit(binding, values, NULL);
}

void weft_begin_(struct weft_event_ *event, const uint64_t *values, struct weft_span *span)
{
	struct binding *binding = binding_of(event);
	thread_enter();
	struct span_state state = { .id = thread_new_span_id() };
	emit(binding, values, &state);
	__builtin_memcpy(span->state_, &state, sizeof(state));
	// The exit goes to the sessions that saw the entry, whatever has been posted since.
	span->binding_ = binding;
}

void weft_end_(struct weft_span *span, int64_t ret)
{
	thread_enter();
	struct binding *binding = (struct binding *)span->binding_;
	span->binding_ = NULL;
	struct span_state state;
	__builtin_memcpy(&state, span->state_, sizeof(state));
	for (unsigned i = 0; i < binding->plan.target_count; i++) {
		const struct target *target = &binding->targets[i];
		uint64_t fields[4] = { state.id, *span_began(&state, binding, i), ret };
		writer_put_staged(binding, target->attachment, target->exit_type, fields,
				  3 * sizeof(*fields));
	}
}
