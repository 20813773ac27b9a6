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

/* Lays the fields out from an offset, and gives their end, or -1 if they are too large. */
static always_inline ptrdiff_t stage_fields(struct stage *stage, size_t at, const struct plan *plan,
					    const uint64_t *values, bool only_numbers)
{
	for (size_t i = 0, count = plan->field_count; i < count; i++) {
		if (only_numbers || plan->shapes[i] == SHAPE_NUMBER) {
			// The low bytes come first, and the next field overwrites the others.
			__builtin_memcpy(stage->bytes + at, values++, sizeof(*values));
			at += plan->sizes[i];
			continue;
		}
		struct piece run = field_take(plan->shapes[i], plan->sizes[i], &values);
		uint32_t length = run.size;
		if (unlikely(at + sizeof(length) + run.size > STAGE_RUNS_END))
			return -1;
		__builtin_memcpy(stage->bytes + at, &length, sizeof(length));
		copy_short(stage->bytes + at + sizeof(length), run.data, length);
		at += sizeof(length) + length;
	}
	return (ptrdiff_t)at;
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
		stage_fields(&stage, span ? sizeof(span->id) : 0, &binding->plan, values, false);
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

static always_inline void emit_to_one(struct binding *binding, const uint64_t *values,
				      bool only_numbers)
{
	struct stage stage;
	ptrdiff_t size = stage_fields(&stage, 0, &binding->plan, values, only_numbers);
	uint64_t time;
	if (unlikely(!only_numbers && size < 0))
		emit_large(binding, values, NULL);
	else if (unlikely(!writer_try(binding->targets->attachment, binding->targets->type, &stage,
				      size, &time)))
		writer_put_one(binding, binding->targets->attachment, binding->targets->type,
			       &stage, size);
}

/* A function for each route, so that none saves the registers that another needs. */
static __attribute__((noinline)) void emit_numbers(struct binding *binding, const uint64_t *values)
{
	emit_to_one(binding, values, true);
}

static __attribute__((noinline)) void emit_fields(struct binding *binding, const uint64_t *values)
{
	emit_to_one(binding, values, false);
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
	else if (likely(binding->plan.route == ROUTE_FIELDS))
		emit_fields(binding, values);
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
