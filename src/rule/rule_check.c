#include "rule/rule_check.h"

#include <stdlib.h>

#include "base/nearest_name.h"
#include "rule/typed_filter.h"

static struct error *check_exit_selected(const struct rule *rule, const struct event_type *type)
{
	struct expr expr = filter_expr(&rule->filter);
	if (!type->phase || !expr_needs_exit(&expr) || rule_selects(rule, type, PHASE_EXIT))
		return NULL;
	scoped_free char *name = event_type_phase_name(type, PHASE_INSTANT);
	return error_usage("a filter needs the exit of '%s', which its rule leaves out; select "
			   "both its entry and its exit",
			   name);
}

struct error *rule_check_filter(const struct rule *rule, const struct event_type *const *types,
				size_t count, bool check_names)
{
	scoped_free const struct event_type **selected = NULL;
	size_t selected_count = 0;
	for (size_t i = 0; rule->filter.node_count && i < count; i++)
		if (rule_selects_any_phase(rule, types[i]))
			*array_push(selected, selected_count) = types[i];

	struct error *err = NULL;
	for (size_t i = 0; i < selected_count && !err; i++)
		err = check_exit_selected(rule, selected[i]);
	if (!err)
		err = filter_check_types(&rule->filter, selected, selected_count);
	if (!err && check_names)
		err = filter_check_names(&rule->filter, selected, selected_count);
	return err;
}

struct error *rules_check_filters(const struct rules *rules, const struct event_type *const *types,
				  size_t count, bool check_names)
{
	struct error *err = NULL;
	for (size_t i = 0; i < rules->count && !err; i++)
		err = rule_check_filter(&rules->items[i], types, count, check_names);
	return err;
}

/*
 * Offers `nearest` the selectors that would match `type`. It only borrows them, so they are stored
 * in the two elements of `names` for the caller to free.
 */
static void consider_type(struct nearest_name *nearest, const struct event_type *type, char **names)
{
	struct substring name = event_type_name(type).name;
	names[0] = xstrndup(name.text, name.length);
	int provider = (int)strcspn(names[0], ":");
	names[1] = *nearest->typed == '*' ? xasprintf("*%s", names[0] + provider) :
					    xasprintf("%.*s:*", provider, type->name);
	nearest_consider(nearest, strchr(nearest->typed, '*') ? names[1] : names[0]);
	nearest_consider(nearest, type->name);
}

struct error *rule_check_pattern(struct substring pattern, const struct event_type *const *types,
				 size_t count)
{
	struct matcher matcher = { .names = { pattern.text, pattern.length + 1 } };
	for (size_t i = 0; i < count; i++) {
		struct event_name name = event_type_name(types[i]);
		if (!types[i]->selectors && matcher_selects(&matcher, &name, LEVEL_ANY))
			return NULL;
	}

	scoped_free char *typed = xstrndup(pattern.text, pattern.length);
	scoped_free char **names = xcalloc(2 * count, sizeof(*names));
	struct nearest_name nearest = { .typed = typed };
	for (size_t i = 0; i < count; i++)
		if (!types[i]->selectors)
			consider_type(&nearest, types[i], &names[2 * i]);
	struct error *err = error_new("no event matches '%s'", typed);
	if (nearest.best)
		err = nearest_advise(&nearest, err, "");
	for (size_t i = 0; i < 2 * count; i++)
		free(names[i]);
	return err;
}

struct error *rule_check_kernel_pattern(struct substring pattern,
					const struct event_type *const *types, size_t count)
{
	scoped_text struct text all = { 0 };
	for (size_t i = 0; i < count; i++) {
		if (types[i]->selectors && kernel_pattern_matches(pattern, types[i]->selectors))
			return NULL;
		text_puts(&all, types[i]->selectors ? types[i]->selectors : "");
	}

	scoped_free char *typed = xstrndup(pattern.text, pattern.length);
	const char *phase = strstr(typed, "syscall_entry_") ? strstr(typed, "syscall_entry_") :
							      strstr(typed, "syscall_exit_");
	if (phase)
		return error_new("no event matches '%s'; did you mean 'syscall:%s'?", typed,
				 strchr(phase + strlen("syscall_"), '_') + 1);
	struct nearest_name nearest = { .typed = typed };
	for (char *rest = (char *)text_string(&all); rest;)
		nearest_consider(&nearest, strsep(&rest, "\n"));
	struct error *err = error_new("no event matches '%s'", typed);
	return nearest.best ? nearest_advise(&nearest, err, "") : err;
}
