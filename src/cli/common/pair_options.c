#include "cli/common/pair_options.h"

#include <ctype.h>
#include <stdlib.h>

#include "analysis/state/pair_filter.h"
#include "base/nearest_name.h"
#include "cli/common/terminal.h"
#include "rule/rule_check.h"
#include "rule/typed_filter.h"

static struct error *add_pair(void *target, const char *value)
{
	struct custom_pairs *custom_pairs = target;
	const char *comma = strchr(value, ',');
	if (!comma || comma == value || !comma[1] || strchr(comma + 1, ','))
		return error_usage("--pair takes two events, as in shop:begin,shop:end");
	// As in a selector, a name with no colon keeps the provider before it.
	const char *colon = strchr(comma, ':') ? NULL : memrchr(value, ':', comma - value);
	*array_push(custom_pairs->items, custom_pairs->count) = (struct custom_pair){
		xstrndup(value, comma - value),
		.end = xasprintf("%.*s%s", colon ? (int)(colon + 1 - value) : 0, value, comma + 1),
	};
	return NULL;
}

static struct error *set_key(void *target, const char *value)
{
	struct custom_pairs *custom_pairs = target;
	*(custom_pairs->count ? &custom_pairs->items[custom_pairs->count - 1].key :
				&custom_pairs->key) = value;
	return NULL;
}

const struct option pair_options[] = {
	{ 0, "pair", "START,END", .apply = add_pair },
	{ 0, "key", "FIELD", .apply = set_key },
	{ 0 },
};

/* Returns the index of the type that `name` matches, or `count` if there is none. */
static size_t find_type(const char *name, const struct event_type *const *types, size_t count)
{
	size_t index = 0;
	while (index < count && !custom_pair_name_matches(name, types[index]))
		index++;
	return index;
}

/*
 * Returns whether the typed name is one edit away from a real name. Names that differ in a digit,
 * as step1 and step2 do, are not taken for a mistake.
 */
static bool is_mistyped(const struct nearest_name *nearest)
{
	if (!nearest->best || nearest->distance > 1)
		return false;
	size_t same = 0;
	while (nearest->typed[same] && nearest->typed[same] == nearest->best[same])
		same++;
	return !isdigit((unsigned char)nearest->typed[same]);
}

struct error *custom_pairs_check(const struct custom_pairs *custom_pairs,
				 const struct event_type *const *types, size_t count)
{
	for (const struct custom_pair *pair = custom_pairs->items;
	     pair < custom_pairs->items + custom_pairs->count; pair++) {
		if (find_type(pair->start, types, count) == count ||
		    find_type(pair->end, types, count) < count)
			continue;
		struct nearest_name nearest = { .typed = pair->end };
		for (size_t i = 0; i < count; i++)
			if (!custom_pair_name_matches(pair->start, types[i]))
				nearest_consider(&nearest, types[i]->name);
		struct error *err = nearest_advise(
			&nearest, error_usage("--pair: the trace has no event '%s'", pair->end),
			"if that event was being recorded, then no such pair ended");
		if (is_mistyped(&nearest))
			return err;
		warn(err);
	}
	return NULL;
}

static struct error *check_names(const struct custom_pairs *custom_pairs, const struct rule *rule,
				 const struct event_type *const *types, size_t count)
{
	scoped_free const struct event_type **selected = NULL;
	size_t selected_count = 0;
	for (size_t i = 0; i < count; i++)
		if (rule_selects_any_phase(rule, types[i]))
			*array_push(selected, selected_count) = types[i];

	scoped_free struct event_type *pair_types =
		xcalloc(custom_pairs->count, sizeof(*pair_types));
	for (size_t i = 0; i < custom_pairs->count; i++) {
		size_t start = find_type(custom_pairs->items[i].start, types, count);
		size_t end = find_type(custom_pairs->items[i].end, types, count);
		if (start == count || !(rule_selects_any_phase(rule, types[start]) ||
					(end < count && rule_selects_any_phase(rule, types[end]))))
			continue;
		pair_types[i] = pair_filter_type(types[start], end < count ? types[end] : NULL);
		*array_push(selected, selected_count) = &pair_types[i];
	}
	// A call that has never returned has a duration too, though its exit is not declared.
	struct event_type unfinished = { 0 };
	for (size_t i = 0; i < count && !unfinished.fields; i++) {
		if (types[i]->phase != PHASE_ENTRY || !rule_selects_any_phase(rule, types[i]))
			continue;
		unfinished = pair_filter_type(types[i], NULL);
		*array_push(selected, selected_count) = &unfinished;
	}
	struct error *err = filter_check_names(&rule->filter, selected, selected_count);
	free(unfinished.fields);
	for (size_t i = 0; i < custom_pairs->count; i++)
		free(pair_types[i].fields);
	return err;
}

struct error *custom_pairs_check_filters(const struct custom_pairs *custom_pairs,
					 const struct rules *rules,
					 const struct event_type *const *types, size_t count)
{
	struct error *err = rules_check_filters(rules, types, count, false);
	for (size_t i = 0; i < rules->count && !err; i++)
		if (rules->items[i].filter.node_count)
			err = check_names(custom_pairs, &rules->items[i], types, count);
	return err;
}
