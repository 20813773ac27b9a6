#include "analysis/query/printed_names.h"

#include <stdlib.h>

#include "event/loss.h"

struct known_types {
	const struct event_type *const *items;
	size_t count;
};

static bool is_printed(const char *name, struct known_types types)
{
	for (size_t i = 0; i < types.count; i++) {
		const struct event_type *type = types.items[i];
		scoped_free char *whole = type->phase ? event_type_phase_name(type, PHASE_INSTANT) :
							NULL;
		if (strcmp(name, type->name) == 0 || string_equal(name, whole))
			return true;
	}
	return strcmp(name, LOSS_EVENT) == 0;
}

/*
 * Adds the items of `list` that are printed names to `names`. Returns the other items as a list for
 * the caller to free, or NULL if there are none.
 */
static char *take_printed(const char *list, struct known_types types, struct strings *names)
{
	if (is_printed(list, types)) {
		strings_add(names, list);
		return NULL;
	}
	scoped_free char *copy = xstrdup(list);
	struct text others = { 0 };
	for (char *rest = copy; rest;) {
		const char *item = strsep(&rest, ",");
		if (is_printed(item, types))
			strings_add(names, item);
		else
			text_printf(&others, "%s%s", others.data ? "," : "", item);
	}
	return others.data ? text_take(&others) : NULL;
}

bool names_are_printed(const char *text, const struct event_type *const *types, size_t count)
{
	scoped(strings_destroy) struct strings names = { 0 };
	scoped_free char *others = take_printed(text, (struct known_types){ types, count }, &names);
	return !others;
}

/*
 * Returns whether `pattern` matches the printed name of `type` or of its pair. A pattern that
 * begins with a wildcard and has no colon matches only applications' events.
 */
static bool fits_name(struct substring pattern, const struct event_type *type)
{
	bool has_colon = memchr(pattern.text, ':', pattern.length);
	if (type->selectors && !has_colon && (*pattern.text == '*' || strchr(type->name, ':')))
		return false;
	if (type->selectors && has_colon && !strchr(type->name, ':'))
		return false;
	scoped_free char *whole = event_type_phase_name(type, PHASE_INSTANT);
	return pattern_matches_name(pattern,
				    (struct substring){ type->name, strlen(type->name) }) ||
	       pattern_matches_name(pattern, (struct substring){ whole, strlen(whole) });
}

/*
 * Adds to `names` the kernel events that match `patterns`, which were parsed as patterns for
 * applications. Removes the patterns that match only kernel events.
 */
static void match_kernel_names(struct text *patterns, struct known_types types,
			       struct strings *names)
{
	struct text kept = { 0 };
	for (struct substring pattern = { 0 }; pattern_next(patterns, &pattern);) {
		bool fits_kernel = false, fits_application = false;
		for (size_t i = 0; i < types.count; i++) {
			const struct event_type *type = types.items[i];
			if (!fits_name(pattern, type))
				continue;
			*(type->selectors ? &fits_kernel : &fits_application) = true;
			scoped_free char *whole = event_type_phase_name(type, PHASE_INSTANT);
			bool is_whole = pattern_matches_name(
				pattern, (struct substring){ whole, strlen(whole) });
			if (type->selectors)
				strings_add(names, is_whole ? whole : type->name);
		}
		if (fits_application || !fits_kernel)
			text_add(&kept, pattern.text, pattern.length + 1);
	}
	text_destroy(patterns);
	*patterns = kept;
}

static struct error *resolve_selector(struct rule *rule, struct known_types types)
{
	scoped(strings_destroy) struct strings names = { 0 };
	scoped_free char *others = rule->text ? take_printed(rule->text, types, &names) : NULL;
	// In a valid list with other items, a bare name may be meant to take the provider of the
	// item before it, so that list is left as it was parsed.
	if (names.count && (!others || rule->selector_error)) {
		error_destroy(take_ptr(&rule->selector_error));
		patterns_destroy(&rule->names);
		rule->names = (struct patterns){ 0 };
		rule->printed_names = names;
		names = (struct strings){ 0 };
		rule->selector_error = others ? selector_parse(others, &rule->names) : NULL;
	}
	match_kernel_names(&rule->names.applications, types, &rule->printed_names);
	return take_ptr(&rule->selector_error);
}

static struct error *resolve_exclusions(struct rule *rule, const struct strings *lists,
					struct known_types types)
{
	struct error *err = NULL;
	for (size_t i = 0; i < lists->count && !err; i++) {
		scoped_free char *others =
			take_printed(lists->items[i], types, &rule->printed_exclusions);
		err = others ? selector_parse_exclusions(others, &rule->exclusions) : NULL;
	}
	return err;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_names(struct strings *names)
{
	if (names->count)
		qsort(names->items, names->count, sizeof(char *), by_text);
}

struct error *rules_resolve_printed(struct rules *rules, const struct event_type *const *types,
				    size_t count)
{
	const struct known_types known = { types, count };
	struct error *err = NULL;
	for (struct rule *rule = rules->items; rule < rules->items + rules->count && !err; rule++) {
		if (!(err = resolve_selector(rule, known)) &&
		    !(err = resolve_exclusions(rule, &rules->common.unparsed_exclusions, known)))
			err = resolve_exclusions(rule, &rule->unparsed_exclusions, known);
		// Match on a copy. No exclusion may be removed, since each rule's list of them must
		// begin with the list that all rules share.
		scoped_text struct text copy = { 0 };
		text_add(&copy, rule->exclusions.applications.data,
			 rule->exclusions.applications.length);
		match_kernel_names(&copy, known, &rule->printed_exclusions);
		// One pattern can match every function of a program, so the lists must be
		// searchable.
		sort_names(&rule->printed_names);
		sort_names(&rule->printed_exclusions);
	}
	return err;
}
