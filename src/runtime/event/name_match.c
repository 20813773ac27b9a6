#include "runtime/event/name_match.h"

/* Returns the character at `index` in "provider:name" followed by `suffix`, or NUL at the end. */
static char name_at(const struct event_name *name, const char *suffix, size_t index)
{
	if (name->provider.length) {
		if (index <= name->provider.length)
			return (char)(index < name->provider.length ? name->provider.text[index] :
								      ':');
		index -= name->provider.length + 1;
	}
	if (index < name->name.length)
		return name->name.text[index];
	return suffix[index - name->name.length];
}

bool pattern_matches(struct substring pattern, const struct event_name *name, const char *suffix)
{
	size_t p = 0, n = 0;
	size_t after_star = 0, star_covers_to = 0;
	for (char c; (c = name_at(name, suffix, n));) {
		if (p < pattern.length && pattern.text[p] == '*') {
			after_star = ++p;
			star_covers_to = n;
		} else if (p < pattern.length && pattern.text[p] == c) {
			p++;
			n++;
		} else if (after_star) {
			p = after_star;
			n = ++star_covers_to;
		} else {
			return false;
		}
	}
	while (p < pattern.length && pattern.text[p] == '*')
		p++;
	return p == pattern.length;
}

static bool list_matches(struct substring list, const struct event_name *name)
{
	for (size_t start = 0, end = 0; end < list.length; end++) {
		if (list.text[end] != '\n')
			continue;
		struct substring pattern = { list.text + start, end - start };
		if (pattern_matches(pattern, name, "") ||
		    (name->phase && pattern_matches(pattern, name, phase_suffix(name->phase))))
			return true;
		start = end + 1;
	}
	return false;
}

bool matcher_selects(const struct matcher *matcher, const struct event_name *name, int level)
{
	if (level != LEVEL_ANY && (level < matcher->level_min || level > matcher->level_max))
		return false;
	return list_matches(matcher->names, name) && !list_matches(matcher->exclusions, name);
}
