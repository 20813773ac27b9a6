#include "ctf/read/field_paths.h"

/* Returns the length of the text up to and including its last dot. */
static size_t enclosing_length(const char *text, size_t length)
{
	while (length && text[length - 1] != '.')
		length--;
	return length;
}

struct field_search field_search_begin(enum ctf_scope scope, const char *from,
				       const struct field_location *location)
{
	const char *path = location->path ? location->path : "";
	if (location->is_absolute)
		return (struct field_search){ location->scope, "", 0, path, .is_absolute = true };
	return (struct field_search){ scope, from, enclosing_length(from, strlen(from)),
				      .path = path };
}

bool field_search_next(struct field_search *search)
{
	search->ignores_underscores = !search->ignores_underscores;
	if (search->ignores_underscores)
		return true;
	if (search->prefix_length) {
		search->prefix_length = enclosing_length(search->prefix, search->prefix_length - 1);
		return true;
	}
	if (search->is_absolute || search->scope == CTF_PACKET_HEADER)
		return false;
	search->scope--;
	return true;
}

bool field_search_matches(const struct field_search *search, const char *full_path)
{
	if (strncmp(full_path, search->prefix, search->prefix_length) != 0)
		return false;
	const char *have = full_path + search->prefix_length, *want = search->path;
	if (!search->ignores_underscores)
		return strcmp(have, want) == 0;
	for (;;) {
		have = name_without_underscore(have);
		want = name_without_underscore(want);
		size_t length = strcspn(want, ".");
		if (strncmp(have, want, length + 1) != 0)
			return false;
		if (!want[length])
			return true;
		have += length + 1;
		want += length + 1;
	}
}
