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

struct reference reference_first(enum ctf_scope scope, const char *from, const char *path)
{
	for (enum ctf_scope named = 0; named < CTF_SCOPE_COUNT; named++)
		if (text_has_prefix(path, scope_prefixes[named]))
			return (struct reference){ named, "", 0,
						   path + strlen(scope_prefixes[named]),
						   .is_absolute = true };
	return (struct reference){ scope, from, enclosing_length(from, strlen(from)),
				   .path = path };
}

bool reference_next(struct reference *reference)
{
	reference->ignores_underscores = !reference->ignores_underscores;
	if (reference->ignores_underscores)
		return true;
	if (reference->prefix_length) {
		reference->prefix_length =
			enclosing_length(reference->prefix, reference->prefix_length - 1);
		return true;
	}
	if (reference->is_absolute || reference->scope == CTF_PACKET_HEADER)
		return false;
	reference->scope--;
	return true;
}

bool reference_matches(const struct reference *reference, const char *full_path)
{
	if (strncmp(full_path, reference->prefix, reference->prefix_length) != 0)
		return false;
	const char *have = full_path + reference->prefix_length, *want = reference->path;
	if (!reference->ignores_underscores)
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
