#include "ctf/read/field_paths.h"

#include "ctf/read/tsdl.h"

static const char *const scope_prefixes[CTF_SCOPE_COUNT] = {
	[CTF_PACKET_HEADER] = "trace.packet.header.",
	[CTF_PACKET_CONTEXT] = "stream.packet.context.",
	[CTF_EVENT_HEADER] = "stream.event.header.",
	[CTF_STREAM_CONTEXT] = "stream.event.context.",
	[CTF_EVENT_CONTEXT] = "event.context.",
	[CTF_PAYLOAD] = "event.fields.",
};

/* Returns the length of the text up to and including its last dot. */
static size_t enclosing_length(const char *text, size_t length)
{
	while (length && text[length - 1] != '.')
		length--;
	return length;
}

struct field_search field_search_begin(enum ctf_scope scope, const char *from, const char *path)
{
	for (enum ctf_scope named = 0; named < CTF_SCOPE_COUNT; named++)
		if (text_has_prefix(path, scope_prefixes[named]))
			return (struct field_search){ named, "", 0,
						      path + strlen(scope_prefixes[named]),
						      .is_absolute = true };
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
		have = tsdl_unguard(have);
		want = tsdl_unguard(want);
		size_t length = strcspn(want, ".");
		if (strncmp(have, want, length + 1) != 0)
			return false;
		if (!want[length])
			return true;
		have += length + 1;
		want += length + 1;
	}
}
