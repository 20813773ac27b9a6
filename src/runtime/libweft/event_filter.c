#include "runtime/libweft/event_filter.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/event/name_match.h"
#include "runtime/libweft/arena.h"
#include "runtime/libweft/register_type.h"

enum { BUCKETS = 256 };

static struct event_filter *_Atomic buckets[BUCKETS];

struct rule {
	struct matcher matcher;
	struct expr filter;
	struct stack_options stacks;
	unsigned formula;
};

/*
 * Reads the published rule at the offset `*at`, and advances. Returns false after the last rule, or
 * at one that is damaged.
 */
static bool next_rule(const struct recorder_desc *desc, size_t *at, struct rule *ret)
{
	size_t size = MIN(desc->rules_size, PUBLISHED_RULES_MAX);
	if (*at + sizeof(struct published_rule) > size)
		return false;
	struct published_rule rule = *(const struct published_rule *)(desc->rules + *at);
	const struct expr_node *nodes = (const void *)(desc->rules + *at + sizeof(rule));
	const char *text = (const char *)(nodes + rule.node_count);
	const char *names = text + rule.filter_length;
	*at = align_up(names + rule.names_length + rule.exclusions_length - desc->rules, 8);
	ret->filter = (struct expr){ nodes, rule.node_count, text, rule.filter_length };
	ret->stacks = (struct stack_options){ rule.stack_kinds, rule.stack_by_frame_pointers,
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

static bool rule_applies(const struct rule *rule, const struct declaration *declaration,
			 enum filter_stage stage)
{
	struct event_name name = { declaration->provider, declaration->name, PHASE_INSTANT };
	if (declaration->is_span)
		name.phase = stage == FILTER_ENTRY ? PHASE_ENTRY : PHASE_EXIT;
	bool is_for_stage = declaration->is_span ?
				    expr_needs_exit(&rule->filter) == (stage == FILTER_PAIR) :
				    stage == FILTER_ENTRY;
	return !rule->formula && is_for_stage &&
	       matcher_selects(&rule->matcher, &name, declaration->level);
}

struct selection recorder_desc_select(const struct recorder_desc *desc,
				      const struct declaration *declaration)
{
	struct selection selection = { 0 };
	bool always[FILTER_STAGES] = { false };
	struct rule rule;
	for (size_t at = 0; next_rule(desc, &at, &rule);) {
		selection.has_formulas |= rule.formula;
		for (int stage = 0; stage < FILTER_STAGES; stage++) {
			bool applies = rule_applies(&rule, declaration, stage);
			selection.any[stage] |= applies;
			if (applies)
				stack_options_merge(&selection.stacks, rule.stacks);
			always[stage] |= applies && !rule.filter.node_count;
		}
	}
	selection.needs_event_filter = selection.has_formulas;
	selection.any[FILTER_PAIR] &= !always[FILTER_EXIT];
	for (int stage = 0; stage < FILTER_STAGES; stage++)
		selection.needs_event_filter |= selection.any[stage] && !always[stage];
	return selection;
}

struct event_resolver {
	struct name_resolver names;
	const struct weft_event_ *event;
	const struct declaration *declaration;
	enum phase phase;
};

static bool find_field(const struct name_resolver *names, enum expr_scope scope,
		       struct substring name, struct operand *ret)
{
	const struct event_resolver *declared = (const struct event_resolver *)names;
	if (scope == NAME_CONTEXT)
		return extra_find_context(name, CONTEXTS_OF_APPLICATIONS, ret);
	if (extra_find_span_field(scope, name, declared->phase, ret))
		return true;
	if (scope != NAME_FIELD && (scope != NAME_ENTRY || !declared->phase))
		return false;

	const char *fields = declared->declaration->fields;
	const struct weft_label_ *const *labels = declared->event->labels;
	for (unsigned i = 0, word = 0; i < declared->declaration->field_count; i++) {
		*ret = (struct operand){ .type = declared->declaration->types[i], .word = word };
		ret->is_of_entry = declared->phase == PHASE_COMPLETE;
		ret->may_be_truncated = ret->is_of_entry && ret->type.shape != SHAPE_NUMBER;
		if (ret->type.style == STYLE_ENUM)
			ret->labels = *labels++;
		// A span saves its strings without their NULs.
		if (ret->type.shape == SHAPE_STRING && declared->phase == PHASE_COMPLETE)
			ret->type.shape = SHAPE_TEXT;
		struct substring field_name = declaration_next_field(&fields);
		if (field_name.length == name.length &&
		    same_bytes(field_name.text, name.text, name.length))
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

static void add_rules(struct binder *binder, const struct recorder_desc *desc,
		      const struct declaration *declaration, enum filter_stage stage)
{
	struct rule rule;
	for (size_t at = 0; next_rule(desc, &at, &rule);)
		if (rule_applies(&rule, declaration, stage))
			binder_add(binder, &rule.filter);
}

/* Makes a binder that has measured its program ready to write it. Returns false without memory. */
static bool allocate_program(struct binder *binder)
{
	*binder = (struct binder){ binder->names, .capacity = binder->program.length,
				   .at_entry = binder->at_entry };
	binder->program.code = arena_allocate(binder->capacity * sizeof(*binder->program.code));
	return binder->program.code;
}

/* Measures the program, and then writes it. */
static bool compile(const struct recorder_desc *desc, const struct event_resolver *names,
		    enum filter_stage stage, struct filter_program *program)
{
	struct binder binder = { .names = &names->names };
	for (;;) {
		add_rules(&binder, desc, names->declaration, stage);
		*program = binder.program;
		if (binder.failed || program->code || !program->length)
			return !binder.failed;
		if (!allocate_program(&binder))
			return false;
	}
}

/*
 * Leaves `ret` empty on failure. Spans are then filtered on their truncated fields, and counted as
 * truncated.
 */
static void compile_split(const struct recorder_desc *desc, const struct event_resolver *pair_names,
			  struct split_filter *ret)
{
	struct event_resolver entry_names = *pair_names;
	entry_names.phase = PHASE_ENTRY;
	struct binder at_entry = { .names = &entry_names.names };
	struct binder at_exit = { .names = &pair_names->names, .at_entry = &at_entry };
	add_rules(&at_exit, desc, pair_names->declaration, FILTER_PAIR);
	if (at_exit.failed || !at_exit.carried_count || !allocate_program(&at_entry) ||
	    !allocate_program(&at_exit))
		return;
	add_rules(&at_exit, desc, pair_names->declaration, FILTER_PAIR);
	if (!at_exit.failed)
		*ret = (struct split_filter){ at_entry.program, at_exit.program,
					      (at_exit.carried_bits + 7) / 8 };
}

static bool compile_formula(const struct expr *expr, const struct event_resolver *names,
			    struct bound_formula *ret)
{
	struct binder binder = { .names = &names->names };
	binder_bind_value(&binder, expr);
	binder = (struct binder){ .names = &names->names, .capacity = binder.program.length };
	if (!(binder.program.code =
		      arena_allocate((binder.capacity + 1) * sizeof(*binder.program.code))))
		return false;
	struct expr_result result = binder_bind_value(&binder, expr);
	bool is_text = result.type.shape == SHAPE_STRING || result.type.shape == SHAPE_TEXT;
	*ret = (struct bound_formula){ binder.program,
				       result.form == EXPR_RESULT_VARLEN && !is_text ?
					       EXPR_RESULT_NONE :
					       result.form,
				       result.type, result.operand.bank, result.operand.word };
	return !binder.failed;
}

static bool compile_formulas(const struct recorder_desc *desc, struct event_resolver *names,
			     struct event_filter *event_filter)
{
	struct bound_formulas *formulas = NULL;
	struct rule rule;
	for (size_t at = 0; next_rule(desc, &at, &rule);) {
		if (!rule.formula || rule.formula > COUNT_FORMULAS)
			continue;
		if (!formulas &&
		    !(event_filter->formulas = formulas = arena_allocate(2 * sizeof(*formulas))))
			return false;
		for (int of_pair = 0; of_pair <= names->declaration->is_span; of_pair++) {
			struct bound_formula *bound = &formulas[of_pair].items[rule.formula - 1];
			names->phase = of_pair			   ? PHASE_COMPLETE :
				       names->declaration->is_span ? PHASE_ENTRY :
								     PHASE_INSTANT;
			if (!compile_formula(&rule.filter, names, bound))
				return false;
			formulas[of_pair].reads_extras |= bound->program.reads_extras;
			formulas[of_pair].reads_varlen |= bound->program.reads_varlen ||
							  bound->form == EXPR_RESULT_VARLEN;
		}
	}
	return true;
}

const struct event_filter *event_filter_get(const struct desc_view *view,
					    const struct attachment *attachment,
					    const struct weft_event_ *event,
					    const struct declaration *declaration)
{
	// The hash stands for the event, since the filter must not point into a module that may be
	// unloaded, and a copy of each declaration and its labels could never be freed.
	uint64_t hash = registry_hash(event, declaration);
	uint32_t edition = view->desc->rules_revision;
	struct event_filter *_Atomic *bucket =
		&buckets[((hash ^ attachment->recorder_id) >> 24) % BUCKETS];
	struct event_filter *first = atomic_load(bucket);
	for (const struct event_filter *known = first; known; known = known->next)
		if (known->attachment == attachment && known->event_hash == hash &&
		    known->rules_revision == edition)
			return known->has_failed ? NULL : known;

	struct event_filter *event_filter = arena_allocate(sizeof(*event_filter));
	if (!event_filter)
		return NULL;
	struct event_resolver names = {
		{ find_field, label_at }, event, declaration, PHASE_INSTANT
	};
	for (int stage = 0; stage < FILTER_STAGES && !event_filter->has_failed; stage++) {
		if (declaration->is_span)
			names.phase = stage == FILTER_PAIR ? PHASE_COMPLETE : PHASE_ENTRY;
		event_filter->has_failed =
			!compile(view->desc, &names, stage, &event_filter->programs[stage]);
	}
	if (event_filter->programs[FILTER_PAIR].reads_varlen)
		compile_split(view->desc, &names, &event_filter->split);
	event_filter->has_failed = event_filter->has_failed ||
				   !compile_formulas(view->desc, &names, event_filter);
	if (!desc_view_is_current(view))
		return NULL;
	event_filter->attachment = attachment;
	event_filter->event_hash = hash;
	event_filter->rules_revision = edition;
	do
		event_filter->next = first;
	while (!atomic_compare_exchange_weak(bucket, &first, event_filter));
	return event_filter->has_failed ? NULL : event_filter;
}
