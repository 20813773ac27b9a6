#include "expr/rule.h"

#include <stdlib.h>

#include "base/nearest.h"
#include "event/level.h"
#include "event/selector.h"
#include "expr/typed.h"

static void rule_destroy(struct rule *rule)
{
	text_destroy(&rule->names);
	text_destroy(&rule->exclusions);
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
	text_puts(&rule->exclusions, text_string(&rules->common.exclusions));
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

void rules_finish(struct rules *rules)
{
	if (!rules->count)
		error_destroy(rules_select(rules, "*"));
}

struct matcher rule_matcher(const struct rule *rule)
{
	return (struct matcher){
		.names = { rule->names.data, rule->names.length },
		.exclusions = { rule->exclusions.data, rule->exclusions.length },
		.level_min = rule->level_min,
		.level_max = rule->level_max,
	};
}

bool rules_select_type(const struct rules *rules, const struct event_type *type)
{
	struct event_name name = event_type_name(type);
	for (size_t i = 0; i < rules->count; i++) {
		struct matcher matcher = rule_matcher(&rules->items[i]);
		if (matcher_selects(&matcher, &name, type->level))
			return true;
	}
	return false;
}

/* Either half of a span may name the other's fields. */
static bool rule_reaches(const struct rule *rule, const struct event_type *type)
{
	struct matcher matcher = rule_matcher(rule);
	struct event_name name = event_type_name(type);
	struct event_name other = name;
	if (name.half)
		other.half = name.half == HALF_ENTRY ? HALF_EXIT : HALF_ENTRY;
	return matcher_selects(&matcher, &name, type->level) ||
	       matcher_selects(&matcher, &other, type->level);
}

static struct error *check_exit_selected(const struct rule *rule, const struct event_type *type)
{
	struct matcher matcher = rule_matcher(rule);
	struct expr expr = filter_expr(&rule->filter);
	struct event_name name = event_type_name(type);
	name.half = HALF_EXIT;
	if (!type->half || !expr_needs_exit(&expr) || matcher_selects(&matcher, &name, type->level))
		return NULL;
	return error_usage("a filter needs the exit of '%.*s', which its rule leaves out; select "
			   "the span by that name",
			   (int)name.name.length, name.name.text);
}

struct error *rules_check_filters(const struct rules *rules, const struct event_type *const *types,
				  size_t count, bool check_names)
{
	struct error *err = NULL;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count && !err;
	     rule++) {
		scoped_free const struct event_type **reached = NULL;
		size_t reached_count = 0;
		for (size_t i = 0; rule->filter.node_count && i < count; i++)
			if (rule_reaches(rule, types[i]))
				*array_push(reached, reached_count) = types[i];
		for (size_t i = 0; i < reached_count && !err; i++)
			err = check_exit_selected(rule, reached[i]);
		if (!err)
			err = filter_check_types(&rule->filter, reached, reached_count);
		if (!err && check_names)
			err = filter_check_names(&rule->filter, reached, reached_count);
	}
	return err;
}

bool rule_next_pattern(const struct text *list, struct word *pattern)
{
	size_t start = pattern->text ? pattern->text - list->data + pattern->length + 1 : 0;
	if (start >= list->length)
		return false;
	const char *end = memchr(list->data + start, '\n', list->length - start);
	*pattern = (struct word){ list->data + start, end - list->data - start };
	return true;
}

/* Offers the spellings that would select a type. They are kept in names, as nearest borrows. */
static void offer_type(struct nearest *nearest, const struct event_type *type, char **names)
{
	struct word own = event_type_name(type).name;
	names[0] = xstrndup(own.text, own.length);
	int provider = (int)strcspn(names[0], ":");
	names[1] = *nearest->typed == '*' ? xasprintf("*%s", names[0] + provider) :
					    xasprintf("%.*s:*", provider, type->name);
	nearest_offer(nearest, strchr(nearest->typed, '*') ? names[1] : names[0]);
	nearest_offer(nearest, type->name);
}

struct error *rule_check_pattern(struct word pattern, const struct event_type *const *types,
				 size_t count)
{
	struct matcher matcher = { .names = { pattern.text, pattern.length + 1 } };
	for (size_t i = 0; i < count; i++) {
		struct event_name name = event_type_name(types[i]);
		if (matcher_selects(&matcher, &name, LEVEL_ANY))
			return NULL;
	}

	scoped_free char *typed = xstrndup(pattern.text, pattern.length);
	scoped_free char **names = xcalloc(2 * count, sizeof(*names));
	struct nearest nearest = { .typed = typed };
	for (size_t i = 0; i < count; i++)
		offer_type(&nearest, types[i], &names[2 * i]);
	struct error *err = error_new("no event matches '%s'", typed);
	if (nearest.best)
		err = nearest_advise(&nearest, err, "");
	for (size_t i = 0; i < 2 * count; i++)
		free(names[i]);
	return err;
}
