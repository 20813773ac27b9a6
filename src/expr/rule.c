#include "expr/rule.h"

#include <stdlib.h>

#include "event/level.h"
#include "event/selector.h"
#include "expr/extras.h"
#include "expr/typed.h"

static void rule_destroy(struct rule *rule)
{
	patterns_destroy(&rule->names);
	patterns_destroy(&rule->exclusions);
	filter_destroy(&rule->filter);
}

void rules_destroy(struct rules *rules)
{
	rule_destroy(&rules->common);
	for (size_t i = 0; i < rules->count; i++)
		rule_destroy(&rules->items[i]);
	free(rules->items);
}

static struct rule *latest(struct rules *rules)
{
	return rules->count ? &rules->items[rules->count - 1] : &rules->common;
}

struct error *rules_select(struct rules *rules, const char *selector)
{
	struct rule *rule = array_push(rules->items, rules->count);
	rule->level_min = rules->common.level_min;
	rule->level_max = rules->common.level_max;
	patterns_copy(&rule->exclusions, &rules->common.exclusions);
	filter_copy(&rule->filter, &rules->common.filter);
	return selector_parse(selector, &rule->names);
}

struct error *rules_exclude(struct rules *rules, const char *patterns)
{
	return selector_parse_exclusions(patterns, &latest(rules)->exclusions);
}

struct error *rules_filter(struct rules *rules, const char *expression)
{
	struct filter *filter = &latest(rules)->filter;
	struct error *err = filter_add(filter, expression);
	return err ? err : filter_check(filter);
}

struct error *rules_set_level(struct rules *rules, const char *level, bool only)
{
	struct rule *rule = latest(rules);
	struct error *err = level_parse(level, &rule->level_max);
	rule->level_min = only ? rule->level_max : 0;
	return err;
}

void rules_finish(struct rules *rules, const char *selector)
{
	if (!rules->count)
		error_destroy(rules_select(rules, selector));
}

void rules_add_preset(struct rules *rules, const char *selector)
{
	error_destroy(rules_select(rules, selector));
	filter_destroy(&latest(rules)->filter);
	latest(rules)->filter = (struct filter){ 0 };
	latest(rules)->is_preset = true;
}

bool rules_reach_applications(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->items[i].names.applications.length)
			return true;
	return false;
}

bool rules_reach_kernel(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->items[i].names.kernel.length)
			return true;
	return false;
}

bool rules_have_filters(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->items[i].filter.node_count)
			return true;
	return false;
}

uint64_t rules_contexts(const struct rules *rules)
{
	uint64_t contexts = 0;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		struct expr expr = filter_expr(&rule->filter);
		struct operand found;
		for (size_t i = 0; i < expr.node_count; i++)
			if (expr.nodes[i].op == EXPR_NAME && expr.nodes[i].detail == NAME_CONTEXT &&
			    extra_find_context(expr_word(&expr, expr.nodes[i]), UINT64_MAX, &found))
				contexts |= CONTEXT_BIT(found.word - EXTRA_CONTEXTS);
	}
	return contexts;
}

static bool list_fits(const struct text *list, const char *spellings)
{
	for (struct word pattern = { 0 }; pattern_next(list, &pattern);)
		if (selector_fits(pattern, spellings))
			return true;
	return false;
}

bool rule_excludes(const struct rule *rule, const struct event_type *type, enum half half)
{
	const struct text *list = &rule->exclusions.kernel;
	if (!list->length)
		return false;
	// By its name in the trace, one half can be left out.
	scoped_free char *name = event_type_half_name(type, half);
	scoped_free char *spellings = xasprintf("%skernel:%s\n", type->spellings, name);
	return list_fits(list, spellings);
}

bool rule_selects(const struct rule *rule, const struct event_type *type, enum half half)
{
	if (type->spellings)
		return list_fits(&rule->names.kernel, type->spellings) &&
		       !rule_excludes(rule, type, half);

	const struct text *names = &rule->names.applications;
	const struct text *exclusions = &rule->exclusions.applications;
	struct matcher matcher = { { names->data, names->length },
				   { exclusions->data, exclusions->length },
				   rule->level_min,
				   rule->level_max };
	struct event_name name = event_type_name(type);
	name.half = half;
	return matcher_selects(&matcher, &name, type->level);
}

bool rules_select_type(const struct rules *rules, const struct event_type *type)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rule_selects(&rules->items[i], type, type->half))
			return true;
	return false;
}

static bool decides_at_exit(const struct expr *expr, const struct bind_request *request)
{
	for (const struct expr_node *node = expr->nodes;
	     request->exit && node < expr->nodes + expr->node_count; node++)
		if (node->op == EXPR_NAME && node->detail == NAME_FIELD &&
		    typed_find(request->type, NAME_FIELD, expr_word(expr, *node)) < 0 &&
		    typed_find(request->exit, NAME_FIELD, expr_word(expr, *node)) >= 0)
			return true;
	return expr_needs_exit(expr);
}

bool rules_bind(const struct rules *rules, const struct bind_request *request, struct program *ret)
{
	const struct names *names = request->names;
	static const struct expr always;
	scoped_free struct expr *chosen = xcalloc(rules->count, sizeof(*chosen));
	size_t count = 0;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		struct expr expr = filter_expr(&rule->filter);
		if (!(request->filters &
		      (decides_at_exit(&expr, request) ? EXIT_FILTERS : ENTRY_FILTERS)) ||
		    !rule_selects(rule, request->type, request->half))
			continue;
		if (!expr.node_count) {
			chosen[0] = always;
			count = 1;
			break;
		}
		chosen[count++] = expr;
	}

	// Once to measure it, and once to write it.
	struct binder binder = { .names = names };
	for (int pass = 0; pass < 2 && count && !binder.failed; pass++) {
		uint32_t length = binder.program.length;
		binder = (struct binder){ .names = names, .capacity = length };
		binder.program.code = pass ? xcalloc(length, sizeof(struct instruction)) : NULL;
		for (size_t i = 0; i < count; i++)
			binder_add(&binder, &chosen[i]);
	}
	*ret = binder.failed ? (struct program){ .code = binder.program.code } : binder.program;
	return !binder.failed;
}

void program_destroy(struct program *program)
{
	free(program->code);
}
