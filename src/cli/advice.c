#include "cli/advice.h"

#include "cli/terminal.h"
#include "event/selector.h"

void advise_on_spelling(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++) {
		for (struct word pattern = { 0 };
		     rule_next_pattern(&rules->items[i].names, &pattern);) {
			struct error *warning =
				selector_check_spelling(pattern.text, pattern.length);
			if (warning)
				warn(warning);
		}
	}
}

bool advise_on_patterns(const struct rules *rules, const struct event_type *const *types,
			size_t count)
{
	bool any = false;
	for (size_t i = 0; i < rules->count; i++) {
		for (struct word pattern = { 0 };
		     rule_next_pattern(&rules->items[i].names, &pattern);) {
			bool is_everything = pattern.length == 1 && *pattern.text == '*';
			struct error *warning =
				is_everything ? NULL : rule_check_pattern(pattern, types, count);
			if (warning)
				warn(warning);
			any |= warning != NULL;
		}
	}
	return any;
}

static void advise_on_list(const struct text *list, size_t from,
			   const struct event_type *const *types, size_t count)
{
	for (struct word pattern = { 0 }; rule_next_pattern(list, &pattern);) {
		// A name with no provider is in the list twice, once after "*:".
		if ((size_t)(pattern.text - list->data) < from ||
		    !memchr(pattern.text, ':', pattern.length) ||
		    memrchr(pattern.text + 1, '*', pattern.length - 1))
			continue;
		struct error *warning = rule_check_pattern(pattern, types, count);
		if (warning)
			warn(error_context(warning, "in an exclusion"));
	}
}

void advise_on_exclusions(const struct rules *rules, const struct event_type *const *types,
			  size_t count)
{
	// Each rule's list begins with the common one.
	advise_on_list(&rules->common.exclusions, 0, types, count);
	for (size_t i = 0; i < rules->count; i++)
		advise_on_list(&rules->items[i].exclusions, rules->common.exclusions.length, types,
			       count);
}
