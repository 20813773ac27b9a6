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
