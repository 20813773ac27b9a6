#include "cli/common/exclusions.h"

static bool is_prefix_pattern(const char *pattern)
{
	const char *star = strchr(pattern, '*');
	return star && !star[1] && (star == pattern || star[-1] != '\\');
}

static bool covers(const struct rule_config *rule, const char *exclusion)
{
	// A selector may list several names. Its exclusions are bare names unless they have a
	// colon.
	if (rule->type == RULE_SELECTOR &&
	    (strchr(rule->name, ',') || (!strchr(exclusion, ':') && strcmp(exclusion, "*") != 0)))
		return false;
	return is_prefix_pattern(rule->name) && is_prefix_pattern(exclusion) &&
	       strncmp(rule->name, exclusion, strlen(exclusion) - 1) == 0;
}

struct error *exclusions_check(const struct rule_config *rule)
{
	for (size_t i = 0; i < rule->exclusions.count; i++)
		if (covers(rule, rule->exclusions.items[i]))
			return error_usage("'%s' excludes all events from '%s'",
					   rule->exclusions.items[i], rule->name);
	return NULL;
}

/* An exclusion that matches a pattern's own text, stars included, matches all that it selects. */
static bool covers_list(const struct text *exclusions, const struct text *names)
{
	for (struct substring name = { 0 }; pattern_next(names, &name);) {
		scoped_free char *line = xasprintf("%.*s\n", (int)name.length, name.text);
		bool is_covered = false;
		for (struct substring exclusion = { 0 }; pattern_next(exclusions, &exclusion);)
			is_covered |= kernel_pattern_matches(exclusion, line);
		if (!is_covered)
			return false;
	}
	return true;
}

struct error *exclusions_check_all(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++) {
		const struct rule *rule = &rules->items[i];
		if (rule_traces_kernel(rule) ||
		    !covers_list(&rule->exclusions.applications, &rule->names.applications))
			return NULL;
	}
	return error_usage("the exclusions leave none of the selected events");
}
