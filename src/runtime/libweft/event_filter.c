#include "runtime/libweft/event_filter.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/event/name_match.h"
#include "runtime/libweft/arena.h"
#include "runtime/libweft/register_type.h"

enum { BUCKETS = 256 };

static struct sieve *_Atomic buckets[BUCKETS];

struct rule {
	struct matcher matcher;
	struct expr filter;
	struct stack_wish stacks;
	unsigned formula;
};

static bool next_rule(const struct posting *posting, size_t *at, struct rule *ret)
{
	size_t size = MIN(posting->rules_size, POSTED_RULES_MAX);
	if (*at + sizeof(struct posted_rule) > size)
		return false;
	struct posted_rule rule = *(const struct posted_rule *)(posting->rules + *at);
	const struct expr_node *nodes = (const void *)(posting->rules + *at + sizeof(rule));
	const char *text = (const char *)(nodes + rule.node_count);
	const char *names = text + rule.filter_length;
	*at = align_up(names + rule.names_length + rule.exclusions_length - posting->rules, 8);
	ret->filter = (struct expr){ nodes, rule.node_count, text, rule.filter_length };
	ret->stacks = (struct stack_wish){ rule.stack_halves, rule.stack_by_frame_pointers,
					   rule.stack_copy_size };
	ret->formula = rule.formula;
	ret->matcher = (struct matcher){
		.names = { names, rule.names_length },
		.exclusions = { names + rule.names_length, rule.exclusions_length },
		.level_min = rule.level_min,
		.level_max = rule.level_max,
	};
	return *at <= size;
}

static bool rule_bears_on(const struct rule *rule, const struct declaration *declaration,
			  enum sifting sifting)
{
	struct event_name name = { declaration->provider, declaration->name, HALF_WHOLE };
	if (declaration->is_span)
		name.half = sifting == SIEVE_ENTRY ? HALF_ENTRY : HALF_EXIT;
	bool is_its_turn = declaration->is_span ?
				   expr_needs_exit(&rule->filter) == (sifting == SIEVE_PAIR) :
				   sifting == SIEVE_ENTRY;
	return !rule->formula && is_its_turn &&
	       matcher_selects(&rule->matcher, &name, declaration->level);
}

struct selection posting_select(const struct posting *posting,
				const struct declaration *declaration)
{
	struct selection selection = { 0 };
	bool always[SIEVES] = { false };
	struct rule rule;
	for (size_t at = 0; next_rule(posting, &at, &rule);) {
		selection.has_formulas |= rule.formula;
		for (int sifting = 0; sifting < SIEVES; sifting++) {
			bool bears = rule_bears_on(&rule, declaration, sifting);
			selection.any[sifting] |= bears;
			if (bears)
				stack_wish_merge(&selection.stacks, rule.stacks);
			always[sifting] |= bears && !rule.filter.node_count;
		}
	}
	selection.needs_sieve = selection.has_formulas;
	selection.any[SIEVE_PAIR] &= !always[SIEVE_FOLLOWER];
	for (int sifting = 0; sifting < SIEVES; sifting++)
		selection.needs_sieve |= selection.any[sifting] && !always[sifting];
	return selection;
}

struct declared_names {
	struct names names;
	const struct weft_event_ *event;
	const struct declaration *declaration;
	enum half half;
};

static bool find_field(const struct names *names, enum expr_scope scope, struct word name,
		       struct operand *ret)
{
	const struct declared_names *declared = (const struct declared_names *)names;
	if (scope == NAME_CONTEXT)
		return extra_find_context(name, CONTEXTS_OF_APPLICATIONS, ret);
	if (extra_find_of_span(scope, name, declared->half, ret))
		return true;
	if (scope != NAME_FIELD && (scope != NAME_ENTRY || !declared->half))
		return false;

	const char *fields = declared->declaration->fields;
	const struct weft_label_ *const *labels = declared->event->labels;
	for (unsigned i = 0, word = 0; i < declared->declaration->field_count; i++) {
		*ret = (struct operand){ .type = declared->declaration->types[i], .word = word };
		ret->is_of_entry = declared->half == HALF_PAIR;
		ret->may_be_truncated = ret->is_of_entry && ret->type.shape != SHAPE_NUMBER;
		if (ret->type.style == STYLE_ENUM)
			ret->labels = *labels++;
		// A span keeps its strings without their NULs.
		if (ret->type.shape == SHAPE_STRING && declared->half == HALF_PAIR)
			ret->type.shape = SHAPE_TEXT;
		struct word own = declaration_next_field(&fields);
		if (own.length == name.length && same_bytes(own.text, name.text, name.length))
			return true;
		word += ret->type.shape == SHAPE_NUMBER || ret->type.shape == SHAPE_STRING ? 1 : 2;
	}
	return false;
}

static const char *label_at(const struct operand *operand, size_t index, int64_t *low,
			    int64_t *high)
{
	const struct weft_label_ *label = (const struct weft_label_ *)operand->labels + index;
	*low = *high = label->value;
	if (label->label && label[1].label && strcmp(label[1].label, LABEL_RANGE_END) == 0)
		*high = label[1].value;
	return label->label;
}

static void add_rules(struct binder *binder, const struct posting *posting,
		      const struct declaration *declaration, enum sifting sifting)
{
	struct rule rule;
	for (size_t at = 0; next_rule(posting, &at, &rule);)
		if (rule_bears_on(&rule, declaration, sifting))
			binder_add(binder, &rule.filter);
}

/* Prepares a binder that has measured its program to write it. False if memory has run out. */
static bool allocate_program(struct binder *binder)
{
	*binder = (struct binder){ binder->names, .capacity = binder->program.length,
				   .at_entry = binder->at_entry };
	binder->program.code = arena_allocate(binder->capacity * sizeof(*binder->program.code));
	return binder->program.code;
}

/* Measures the program, and then writes it. */
static bool compile(const struct posting *posting, const struct declared_names *names,
		    enum sifting sifting, struct program *program)
{
	struct binder binder = { .names = &names->names };
	for (;;) {
		add_rules(&binder, posting, names->declaration, sifting);
		*program = binder.program;
		if (binder.failed || program->code || !program->length)
			return !binder.failed;
		if (!allocate_program(&binder))
			return false;
	}
}

/* Leaves the result empty if it fails. Spans are then judged on what they keep, and counted. */
static void compile_split(const struct posting *posting, const struct declared_names *pair_names,
			  struct split_filter *ret)
{
	struct declared_names entry_names = *pair_names;
	entry_names.half = HALF_ENTRY;
	struct binder at_entry = { .names = &entry_names.names };
	struct binder at_exit = { .names = &pair_names->names, .at_entry = &at_entry };
	add_rules(&at_exit, posting, pair_names->declaration, SIEVE_PAIR);
	if (at_exit.failed || !at_exit.carried_count || !allocate_program(&at_entry) ||
	    !allocate_program(&at_exit))
		return;
	add_rules(&at_exit, posting, pair_names->declaration, SIEVE_PAIR);
	if (!at_exit.failed)
		*ret = (struct split_filter){ at_entry.program, at_exit.program,
					      (at_exit.carried_bits + 7) / 8 };
}

static bool compile_formula(const struct expr *expr, const struct declared_names *names,
			    struct bound_formula *ret)
{
	struct binder binder = { .names = &names->names };
	binder_yield(&binder, expr);
	binder = (struct binder){ .names = &names->names, .capacity = binder.program.length };
	if (!(binder.program.code =
		      arena_allocate((binder.capacity + 1) * sizeof(*binder.program.code))))
		return false;
	struct yield yield = binder_yield(&binder, expr);
	bool is_text = yield.type.shape == SHAPE_STRING || yield.type.shape == SHAPE_TEXT;
	*ret = (struct bound_formula){ binder.program,
				       yield.form == YIELD_RUN && !is_text ? YIELD_NOTHING :
									     yield.form,
				       yield.type, yield.operand.bank, yield.operand.word };
	return !binder.failed;
}

static bool compile_formulas(const struct posting *posting, struct declared_names *names,
			     struct sieve *sieve)
{
	struct bound_formulas *formulas = NULL;
	struct rule rule;
	for (size_t at = 0; next_rule(posting, &at, &rule);) {
		if (!rule.formula || rule.formula > COUNT_FORMULAS)
			continue;
		if (!formulas &&
		    !(sieve->formulas = formulas = arena_allocate(2 * sizeof(*formulas))))
			return false;
		for (int of_pair = 0; of_pair <= names->declaration->is_span; of_pair++) {
			struct bound_formula *bound = &formulas[of_pair].items[rule.formula - 1];
			names->half = of_pair			  ? HALF_PAIR :
				      names->declaration->is_span ? HALF_ENTRY :
								    HALF_WHOLE;
			if (!compile_formula(&rule.filter, names, bound))
				return false;
			formulas[of_pair].reads_extras |= bound->program.reads_extras;
			formulas[of_pair].reads_runs |= bound->program.reads_runs ||
							bound->form == YIELD_RUN;
		}
	}
	return true;
}

const struct sieve *sieve_get(const struct offer *offer, const struct attachment *attachment,
			      const struct weft_event_ *event,
			      const struct declaration *declaration)
{
	uint64_t hash = catalog_hash(event, declaration);
	uint32_t edition = offer->posting->rules_edition;
	struct sieve *_Atomic *bucket = &buckets[((hash ^ attachment->session) >> 24) % BUCKETS];
	struct sieve *first = atomic_load(bucket);
	for (const struct sieve *known = first; known; known = known->next)
		if (known->attachment == attachment && known->event_hash == hash &&
		    known->rules_edition == edition)
			return known->has_failed ? NULL : known;

	struct sieve *sieve = arena_allocate(sizeof(*sieve));
	if (!sieve)
		return NULL;
	struct declared_names names = { { find_field, label_at }, event, declaration, HALF_WHOLE };
	for (int sifting = 0; sifting < SIEVES && !sieve->has_failed; sifting++) {
		if (declaration->is_span)
			names.half = sifting == SIEVE_PAIR ? HALF_PAIR : HALF_ENTRY;
		sieve->has_failed =
			!compile(offer->posting, &names, sifting, &sieve->programs[sifting]);
	}
	if (sieve->programs[SIEVE_PAIR].reads_runs)
		compile_split(offer->posting, &names, &sieve->split);
	sieve->has_failed = sieve->has_failed || !compile_formulas(offer->posting, &names, sieve);
	if (!offer_stands(offer))
		return NULL;
	sieve->attachment = attachment;
	sieve->event_hash = hash;
	sieve->rules_edition = edition;
	do
		sieve->next = first;
	while (!atomic_compare_exchange_weak(bucket, &first, sieve));
	return sieve->has_failed ? NULL : sieve;
}
