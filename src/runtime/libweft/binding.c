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

struct draft {
	const struct weft_event_ *event;
	struct declaration declaration;
	uint64_t generation;
	struct plan plan;
	struct target targets[BOARD_ROLES * BOARD_SLOTS];
	struct tally *starved[BOARD_ROLES * BOARD_SLOTS]; /* sessions that memory ran out for */
	unsigned starved_count;
};

static uint32_t enter_type(const struct draft *draft, const struct attachment *attachment,
			   enum half half)
{
	if (!attachment_hold(attachment))
		return TYPE_UNLISTED;
	uint32_t id =
		catalog_enter(attachment->buffer.catalog, draft->event, &draft->declaration, half);
	attachment_release(attachment);
	return id ? id : TYPE_UNLISTED;
}

/* While one session takes over from another, either will do. */
static bool has_counterpart(const struct draft *draft, const struct attachment *attachment)
{
	for (unsigned i = 0; i < draft->plan.target_count; i++) {
		const struct attachment *other = draft->targets[i].attachment;
		if (other->replaces == attachment->session ||
		    other->session == attachment->replaces)
			return true;
	}
	return false;
}

/* Adds a session's target, if it has one. False if its posting changed meanwhile. */
static bool consider(struct draft *draft, const struct offer *offer)
{
	const struct declaration *declaration = &draft->declaration;
	// Rules of an unknown version cannot be read. Joining declines them, and says so.
	struct selection selection = { .any = { true } };
	if (posting_is_known(offer->posting))
		selection = posting_select(offer->posting, declaration);
	// Any rule may have been meant for a provider that is refused as a whole.
	selection.any[SIEVE_ENTRY] |= declaration->is_refused && *declaration->name.text == '*';
	const bool *any = selection.any;
	struct target target = { .stacks = selection.stacks };
	enum joined joined = NOT_JOINED;
	if (any[SIEVE_ENTRY] || any[SIEVE_FOLLOWER] || any[SIEVE_PAIR])
		joined = attachment_join(offer, draft->generation, &target.attachment);
	if (joined == JOINED && selection.needs_sieve &&
	    !(target.sieve = sieve_get(offer, target.attachment, draft->event, declaration)))
		joined = NO_MEMORY;
	if (!offer_stands(offer))
		return false;

	if (joined == NO_MEMORY)
		draft->starved[draft->starved_count++] = offer_tally(offer);
	if (joined != JOINED || has_counterpart(draft, target.attachment))
		return true;
	if (any[SIEVE_ENTRY])
		target.type = enter_type(draft, target.attachment,
					 declaration->is_span ? HALF_ENTRY : HALF_WHOLE);
	if (any[SIEVE_FOLLOWER])
		target.exit_type = enter_type(draft, target.attachment,
					      selection.has_formulas ? HALF_PAIR : HALF_EXIT);
	if (any[SIEVE_PAIR])
		target.pair_type = enter_type(draft, target.attachment, HALF_PAIR);
	// Its module may be new.
	if (target.stacks.halves)
		mappings_doubt();
	draft->plan.counters |= (uint32_t)(target.attachment->buffer.table_size != 0)
				<< draft->plan.target_count;
	draft->plan.formula_counters |= (uint32_t)selection.has_formulas
					<< draft->plan.target_count;
	draft->plan.has_sieves |= selection.needs_sieve;
	draft->targets[draft->plan.target_count++] = target;
	return true;
}

/* Triggers come last, so that a session that they stop or snapshot has the event already. */
static void consider_all(struct draft *draft)
{
	bool is_put_off[BOARD_ROLES * BOARD_SLOTS] = { false };
	for (int is_late = 0; is_late <= 1; is_late++) {
		for (unsigned i = 0; i < BOARD_ROLES * BOARD_SLOTS; i++) {
			struct offer offer;
			while (is_put_off[i] == is_late &&
			       offer_read(&offer, (int)(i / BOARD_SLOTS), i % BOARD_SLOTS,
					  draft->generation)) {
				if (!is_late && offer.posting->delivery == POSTED_PROMPT)
					is_put_off[i] = true;
				else if (consider(draft, &offer))
					break;
			}
		}
	}
}

static uint64_t field_step(struct field_type type)
{
	if (type.shape == SHAPE_NUMBER)
		return type.size;
	return type.shape == SHAPE_STRING ? STEP_STRING : STEP_COUNTED + __builtin_ctz(type.size);
}

static void draft_plan(struct draft *draft)
{
	struct plan *plan = &draft->plan;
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
		plan->steps |= i < STEPS_MAX ?
				       field_step(draft->declaration.types[i]) << STEP_BITS * i :
				       0;
		if (plan->shapes[i] != SHAPE_NUMBER)
			plan->route = plan->route == ROUTE_NUMBERS ? ROUTE_ONE_RUN : ROUTE_GENERAL;
	}

	draft->starved_count = 0;
	consider_all(draft);
	if (plan->counters)
		plan->route = plan->formula_counters ? ROUTE_COUNT_FIELDS : ROUTE_COUNT;
	if (plan->target_count != 1 || plan->field_count > STEPS_MAX ||
	    draft->targets[0].type < RECORD_FIRST_EVENT ||
	    draft->targets[0].attachment->takes_long_way)
		plan->route = ROUTE_GENERAL;
	// Only a filter on fields alone can be run ahead of everything else.
	const struct sieve *sieve = plan->route == ROUTE_GENERAL ? NULL : draft->targets[0].sieve;
	if (sieve && (sieve->programs[SIEVE_ENTRY].reads_extras ||
		      (sieve->formulas && sieve->formulas->reads_extras)))
		plan->route = ROUTE_GENERAL;
	else if (sieve && !program_accepts_all(&sieve->programs[SIEVE_ENTRY]))
		plan->filter = sieve->programs[SIEVE_ENTRY];
}

static struct binding *binding_intern(const struct draft *draft)
{
	size_t size = draft->plan.target_count * sizeof(struct target);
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
static void count_starved(const struct draft *draft)
{
	int events = draft->declaration.is_span ? 2 : 1;
	for (unsigned i = 0; i < draft->starved_count; i++)
		add_relaxed(&draft->starved[i]->no_buffer, events);
	for (unsigned i = 0; i < draft->plan.target_count; i++)
		add_relaxed(&draft->targets[i].attachment->tally->no_buffer, events);
}

static bool bind_event(struct weft_event_ *event)
{
	struct draft draft;
	draft.event = event;
	const struct board *board = startup_get()->board;
	if (!board || !declaration_parse(event->declaration, &draft.declaration)) {
		// The event still takes its own spare word for the generation, so this is for ever.
		__atomic_store_n(&event->off_at, event->reserved, __ATOMIC_RELAXED);
		return false;
	}
	__atomic_store_n(&event->generation, (const uint64_t *)&board->generation,
			 __ATOMIC_RELAXED);

	for (unsigned tries = 1;; tries++) {
		const uint64_t *before = __atomic_load_n(&event->binding, __ATOMIC_ACQUIRE);
		// Pairs with the recorder's raising it: we see all that was posted before that.
		draft.generation = atomic_load(&board->generation);
		draft_plan(&draft);
		// Otherwise it could have looked for one session too early, and for the last too
		// late.
		if (atomic_load(&board->generation) != draft.generation && tries < TRIES_MAX)
			continue;
		if (!draft.plan.target_count && !draft.starved_count) {
			__atomic_store_n(&event->off_at, draft.generation, __ATOMIC_RELAXED);
			return false;
		}
		struct binding *binding = draft.starved_count ? NULL : binding_intern(&draft);
		if (!binding) {
			count_starved(&draft);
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
