/* Binds an event, the first time that it is reached under a generation of rules. */
#include "runtime/libweft/binding.h"

#include <errno.h>
#include <string.h>

#include "runtime/libweft/arena.h"
#include "runtime/libweft/mappings.h"
#include "runtime/libweft/register_type.h"
#include "runtime/libweft/startup.h"

enum { BUCKETS = 512, TRIES_MAX = 4 };

static struct binding *_Atomic buckets[BUCKETS];

/* A binding that is being worked out, on the stack. */
struct draft {
	const struct weft_event_ *event;
	struct declaration declaration;
	uint64_t generation;
	struct emit_plan plan;
	struct binding_target targets[CONTROL_PAGE_ROLES * CONTROL_SLOTS];
	/* The join errors of the recorders for which memory ran out. */
	struct join_errors *out_of_memory[CONTROL_PAGE_ROLES * CONTROL_SLOTS];
	unsigned out_of_memory_count;
};

static uint32_t register_type(const struct draft *draft, const struct attachment *attachment,
			      enum phase phase)
{
	if (!attachment_hold(attachment))
		return TYPE_UNREGISTERED;
	uint32_t id =
		registry_add(attachment->buffer.registry, draft->event, &draft->declaration, phase);
	attachment_release(attachment);
	return id ? id : TYPE_UNREGISTERED;
}

/*
 * Returns whether the draft already has a recorder that this one replaces or is replaced by. While
 * one recorder takes over from another, the event may go to either, but not to both.
 */
static bool has_counterpart(const struct draft *draft, const struct attachment *attachment)
{
	for (unsigned i = 0; i < draft->plan.target_count; i++) {
		const struct attachment *other = draft->targets[i].attachment;
		if (other->replaces == attachment->recorder_id ||
		    other->recorder_id == attachment->replaces)
			return true;
	}
	return false;
}

/*
 * Adds a recorder as a target, if it selects the event. Returns false if the recorder's description
 * changed meanwhile.
 */
static bool add_target(struct draft *draft, const struct desc_view *view)
{
	const struct declaration *declaration = &draft->declaration;
	// Rules of an unknown version cannot be read. Try to join, which fails and reports that.
	struct selection selection = { .any = { true } };
	if (recorder_desc_is_known(view->desc))
		selection = recorder_desc_select(view->desc, declaration);
	// Any rule may have been meant for a provider that is refused as a whole.
	selection.any[FILTER_ENTRY] |= declaration->is_refused && *declaration->name.text == '*';
	const bool *any = selection.any;
	struct binding_target target = { .stacks = selection.stacks };
	enum join_result joined = NOT_JOINED;
	if (any[FILTER_ENTRY] || any[FILTER_EXIT] || any[FILTER_PAIR])
		joined = attachment_join(view, draft->generation, &target.attachment);
	if (joined == JOINED && selection.needs_event_filter &&
	    !(target.event_filter =
		      event_filter_get(view, target.attachment, draft->event, declaration)))
		joined = NO_MEMORY;
	if (!desc_view_is_current(view))
		return false;

	if (joined == NO_MEMORY)
		draft->out_of_memory[draft->out_of_memory_count++] = desc_view_join_errors(view);
	if (joined != JOINED || has_counterpart(draft, target.attachment))
		return true;
	if (any[FILTER_ENTRY])
		target.type = register_type(draft, target.attachment,
					    declaration->is_span ? PHASE_ENTRY : PHASE_INSTANT);
	if (any[FILTER_EXIT])
		target.exit_type =
			register_type(draft, target.attachment,
				      selection.has_formulas ? PHASE_COMPLETE : PHASE_EXIT);
	if (any[FILTER_PAIR])
		target.pair_type = register_type(draft, target.attachment, PHASE_COMPLETE);
	// The event's module may have been loaded since the code mappings were reported.
	if (target.stacks.kinds)
		mappings_invalidate();
	draft->plan.counting_targets |= (uint32_t)(target.attachment->buffer.table_size != 0)
					<< draft->plan.target_count;
	draft->plan.formula_targets |= (uint32_t)selection.has_formulas << draft->plan.target_count;
	draft->plan.has_event_filters |= selection.needs_event_filter;
	draft->targets[draft->plan.target_count++] = target;
	return true;
}

/*
 * The recorders of triggers come last, so that a recorder that a trigger stops or snapshots has the
 * event already.
 */
static void add_all_targets(struct draft *draft)
{
	bool is_deferred[CONTROL_PAGE_ROLES * CONTROL_SLOTS] = { false };
	for (int is_second_pass = 0; is_second_pass <= 1; is_second_pass++) {
		for (unsigned i = 0; i < CONTROL_PAGE_ROLES * CONTROL_SLOTS; i++) {
			struct desc_view view;
			while (is_deferred[i] == is_second_pass &&
			       desc_view_read(&view, (int)(i / CONTROL_SLOTS), i % CONTROL_SLOTS,
					      draft->generation)) {
				if (!is_second_pass &&
				    view.desc->delivery == DELIVERY_WAKE_PER_EVENT)
					is_deferred[i] = true;
				else if (add_target(draft, &view))
					break;
			}
		}
	}
}

static uint64_t field_code_of(struct field_type type)
{
	if (type.shape == SHAPE_NUMBER)
		return type.size;
	return type.shape == SHAPE_STRING ? FIELD_CODE_STRING :
					    FIELD_CODE_COUNTED + __builtin_ctz(type.size);
}

static void draft_plan(struct draft *draft)
{
	struct emit_plan *plan = &draft->plan;
	__builtin_memset(plan, 0, sizeof(*plan));
	const char *text = draft->event->declaration;
	plan->declaration_hash = hash_bytes(HASH_START, text, strlen(text));
	plan->field_count = draft->declaration.field_count;
	for (unsigned i = 0; i < plan->field_count; i++) {
		plan->shapes[i] = draft->declaration.types[i].shape;
		plan->sizes[i] = draft->declaration.types[i].size;
		if (draft->declaration.types[i].is_signed &&
		    draft->declaration.types[i].style != STYLE_FLOAT)
			plan->signed_fields |= 1U << i;
		plan->field_codes |= i < FIELD_CODES_MAX ?
					     field_code_of(draft->declaration.types[i])
						     << FIELD_CODE_BITS * i :
					     0;
		plan->numbers_size += plan->sizes[i];
		if (plan->shapes[i] != SHAPE_NUMBER)
			plan->path = plan->path == EMIT_PATH_NUMBERS ? EMIT_PATH_ONE_VARLEN :
								       EMIT_PATH_GENERAL;
	}

	draft->out_of_memory_count = 0;
	add_all_targets(draft);
	if (plan->counting_targets)
		plan->path = plan->formula_targets ? EMIT_PATH_COUNT_FIELDS : EMIT_PATH_COUNT;
	if (plan->target_count != 1 || plan->field_count > FIELD_CODES_MAX ||
	    draft->targets[0].type < RECORD_FIRST_EVENT ||
	    draft->targets[0].attachment->needs_general_path)
		plan->path = EMIT_PATH_GENERAL;
	// A fast path can evaluate only filters and formulas that read nothing but fields.
	const struct event_filter *event_filter =
		plan->path == EMIT_PATH_GENERAL ? NULL : draft->targets[0].event_filter;
	if (event_filter && (event_filter->programs[FILTER_ENTRY].reads_extras ||
			     (event_filter->formulas && event_filter->formulas->reads_extras)))
		plan->path = EMIT_PATH_GENERAL;
	else if (event_filter && !program_accepts_all(&event_filter->programs[FILTER_ENTRY]))
		plan->filter = event_filter->programs[FILTER_ENTRY];
}

static struct binding *binding_intern(const struct draft *draft)
{
	size_t size = draft->plan.target_count * sizeof(struct binding_target);
	uint64_t hash = hash_bytes(draft->plan.declaration_hash, draft->targets, size);
	struct binding *_Atomic *bucket = &buckets[(hash >> 24) % BUCKETS];
	struct binding *first = atomic_load(bucket);
	for (struct binding *known = first; known; known = known->next)
		if (same_bytes(&known->plan, &draft->plan, sizeof(draft->plan)) &&
		    same_bytes(known->targets, draft->targets, size))
			return known;

	struct binding *binding = arena_allocate(sizeof(*binding) + size);
	if (!binding)
		return NULL;
	__builtin_memcpy(&binding->plan, &draft->plan, sizeof(draft->plan));
	for (unsigned i = 0; i < draft->plan.target_count; i++)
		binding->targets[i] = draft->targets[i];
	do
		binding->next = first;
	while (!atomic_compare_exchange_weak(bucket, &first, binding));
	return binding;
}

/* With no memory for a binding, this call's event is counted, and the next call tries again. */
static void count_out_of_memory(const struct draft *draft)
{
	int events = draft->declaration.is_span ? 2 : 1;
	for (unsigned i = 0; i < draft->out_of_memory_count; i++)
		add_relaxed(&draft->out_of_memory[i]->no_buffer, events);
	for (unsigned i = 0; i < draft->plan.target_count; i++)
		add_relaxed(&draft->targets[i].attachment->join_errors->no_buffer, events);
}

static bool bind_event(struct weft_event_ *event)
{
	struct draft draft;
	draft.event = event;
	const struct control_page *page = startup_get()->page;
	if (!page || !declaration_parse(event->declaration, &draft.declaration)) {
		// The event's generation pointer still leads to its own `reserved` word, which
		// never changes, so this turns the event off for ever.
		__atomic_store_n(&event->off_at, event->reserved, __ATOMIC_RELAXED);
		return false;
	}
	__atomic_store_n(&event->generation, (const uint64_t *)&page->generation, __ATOMIC_RELAXED);

	for (unsigned tries = 1;; tries++) {
		const uint64_t *before = __atomic_load_n(&event->binding, __ATOMIC_ACQUIRE);
		// Pairs with the increment in user_dir_notify(): we see all that was published
		// before it.
		draft.generation = atomic_load(&page->generation);
		draft_plan(&draft);
		// If the rules changed meanwhile, we could have looked for a new recorder too
		// early, and for the one that it replaces too late.
		if (atomic_load(&page->generation) != draft.generation && tries < TRIES_MAX)
			continue;
		if (!draft.plan.target_count && !draft.out_of_memory_count) {
			__atomic_store_n(&event->off_at, draft.generation, __ATOMIC_RELAXED);
			return false;
		}
		struct binding *binding = draft.out_of_memory_count ? NULL : binding_intern(&draft);
		if (!binding) {
			count_out_of_memory(&draft);
			return false;
		}
		store_relaxed(&binding->generation, draft.generation);
		// A slow thread must not replace a binding for newer rules. The release pairs with
		// the acquire in weft_on_().
		if (__atomic_compare_exchange_n(&event->binding, &before, (const uint64_t *)binding,
						false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) ||
		    before == (const uint64_t *)binding)
			return true;
	}
}

int weft_bind_(struct weft_event_ *event)
{
	int saved = errno;
	bool selected = bind_event(event);
	errno = saved;
	return selected;
}
