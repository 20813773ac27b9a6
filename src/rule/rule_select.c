/*
 * Implements the part of rule.h that applies finished rules to an event type: whether they select
 * it, and the program that their filters compile to.
 */
#include "rule/rule.h"

#include <stdlib.h>

#include "rule/typed_filter.h"

static bool list_matches(const struct text *list, const char *selectors)
{
	for (struct substring pattern = { 0 }; pattern_next(list, &pattern);)
		if (kernel_pattern_matches(pattern, selectors))
			return true;
	return false;
}

static bool probes_match(const struct patterns *patterns, const struct event_type *type,
			 bool exactly)
{
	for (size_t i = 0; i < patterns->probe_count; i++)
		if (probe_spec_matches(&patterns->probes[i], type->selectors, exactly))
			return true;
	return false;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* rules_resolve_printed() has sorted `names`. */
static bool is_among_printed(const struct strings *names, const struct event_type *type,
			     enum phase phase)
{
	if (!names->count)
		return false;
	scoped_free char *phase_name = event_type_phase_name(type, phase);
	scoped_free char *pair_name = event_type_phase_name(type, PHASE_INSTANT);
	return bsearch(&phase_name, names->items, names->count, sizeof(char *), by_text) ||
	       bsearch(&pair_name, names->items, names->count, sizeof(char *), by_text);
}

bool rule_excludes(const struct rule *rule, const struct event_type *type, enum phase phase)
{
	const struct text *list = &rule->exclusions.kernel;
	if (probes_match(&rule->exclusions, type, false))
		return true;
	if (!list->length)
		return false;
	// An exclusion may also use an event's name in the trace, and so leave out only an entry or
	// only an exit. Colons in that name are replaced, so that a * can match them.
	scoped_free char *phase_name = event_type_phase_name(type, phase);
	scoped_free char *pair_name = event_type_phase_name(type, PHASE_INSTANT);
	for (char *colon; (colon = strchr(phase_name, ':')) || (colon = strchr(pair_name, ':'));)
		*colon = '_';
	scoped_free char *names = xasprintf("kernel:%s\nkernel:%s\n", phase_name, pair_name);
	return list_matches(list, type->selectors) || list_matches(list, names);
}

bool rule_selects(const struct rule *rule, const struct event_type *type, enum phase phase)
{
	if (is_among_printed(&rule->printed_exclusions, type, phase))
		return false;
	bool is_named = rule->selects_everything ||
			is_among_printed(&rule->printed_names, type, phase);
	if (type->selectors)
		return (is_named || list_matches(&rule->names.kernel, type->selectors) ||
			probes_match(&rule->names, type, type->is_resolved)) &&
		       !rule_excludes(rule, type, phase);

	const struct text everything = { "*\n", 2, 0 };
	const struct text *names = is_named ? &everything : &rule->names.applications;
	const struct text *exclusions = &rule->exclusions.applications;
	struct matcher matcher = { { names->data, names->length },
				   { exclusions->data, exclusions->length },
				   rule->level_min,
				   rule->level_max };
	struct event_name name = event_type_name(type);
	name.phase = phase;
	return matcher_selects(&matcher, &name, type->level);
}

bool rule_selects_any_phase(const struct rule *rule, const struct event_type *type)
{
	if (!type->phase)
		return rule_selects(rule, type, PHASE_INSTANT);
	return rule_selects(rule, type, PHASE_ENTRY) || rule_selects(rule, type, PHASE_EXIT);
}

bool rules_select_phase(const struct rules *rules, const struct event_type *type, enum phase phase)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rule_selects(&rules->items[i], type, phase))
			return true;
	return false;
}

bool rules_select_type(const struct rules *rules, const struct event_type *type)
{
	return rules_select_phase(rules, type, type->phase);
}

static bool decides_at_exit(const struct expr *expr, const struct bind_request *request)
{
	for (const struct expr_node *node = expr->nodes;
	     request->exit && node < expr->nodes + expr->node_count; node++)
		if (node->op == EXPR_NAME && node->detail == NAME_FIELD &&
		    typed_find_field(request->type, NAME_FIELD, expr_node_text(expr, *node)) < 0 &&
		    typed_find_field(request->exit, NAME_FIELD, expr_node_text(expr, *node)) >= 0)
			return true;
	return expr_needs_exit(expr);
}

/* Resets a binder that has measured its program, and allocates the room to write the program. */
static void allocate_program(struct binder *binder)
{
	*binder = (struct binder){ binder->names, .capacity = binder->program.length,
				   .at_entry = binder->at_entry };
	if (binder->capacity)
		binder->program.code = xcalloc(binder->capacity, sizeof(struct filter_instruction));
}

static struct filter_program finished_program(const struct binder *binder)
{
	return binder->failed ? (struct filter_program){ .code = binder->program.code } :
				binder->program;
}

static void bind_rules(const struct rules *rules, const struct bind_request *request,
		       struct binder *binder)
{
	static const struct expr always;
	scoped_free struct expr *chosen = xcalloc(rules->count, sizeof(*chosen));
	size_t count = 0;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		struct expr expr = filter_expr(&rule->filter);
		if (!(request->filters &
		      (decides_at_exit(&expr, request) ? EXIT_FILTERS : ENTRY_FILTERS)) ||
		    !rule_selects(rule, request->type, request->phase))
			continue;
		if (!expr.node_count) {
			chosen[0] = always;
			count = 1;
			break;
		}
		chosen[count++] = expr;
	}

	// The first pass measures the program, and the second writes it.
	for (int pass = 0; pass < 2 && !binder->failed; pass++) {
		if (pass)
			allocate_program(binder);
		if (pass && binder->at_entry)
			allocate_program(binder->at_entry);
		for (size_t i = 0; i < count; i++)
			binder_add(binder, &chosen[i]);
	}
}

bool rules_bind(const struct rules *rules, const struct bind_request *request,
		struct filter_program *ret)
{
	struct binder binder = { .names = request->names };
	bind_rules(rules, request, &binder);
	*ret = finished_program(&binder);
	return !binder.failed;
}

bool rules_bind_split(const struct rules *rules, const struct bind_request *request,
		      const struct name_resolver *entry_names, struct entry_part *ret_entry,
		      struct filter_program *ret)
{
	struct binder at_entry = { .names = entry_names };
	struct binder at_exit = { .names = request->names, .at_entry = &at_entry };
	bind_rules(rules, request, &at_exit);
	*ret_entry = (struct entry_part){ finished_program(&at_entry), at_exit.carried_count };
	*ret = finished_program(&at_exit);
	return !at_exit.failed;
}

void program_destroy(struct filter_program *program)
{
	free(program->code);
}
