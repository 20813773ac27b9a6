/*
 * Finds the field that a sequence names as its length, or a variant as its tag.
 *
 * A path is absolute if it begins with the name of a scope, as "event.fields.count" does. Any other
 * path is looked for in the structure that holds the sequence or variant, then in each structure
 * around that one, and last in the scopes that were read earlier.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* CTF's dynamic scopes, in the order in which they are read. */
enum ctf_scope {
	CTF_PACKET_HEADER,
	CTF_PACKET_CONTEXT,
	CTF_EVENT_HEADER,
	CTF_STREAM_CONTEXT,
	CTF_EVENT_CONTEXT,
	CTF_PAYLOAD,
	CTF_SCOPE_COUNT
};

/* One place where the field may be. Its full path would be `prefix` and then `path`. */
struct field_search {
	enum ctf_scope scope;
	const char *prefix; /* the enclosing structures, each followed by a dot; not terminated */
	size_t prefix_length;
	const char *path;
	bool ignores_underscores; /* one leading underscore of each name in `path` */
	bool is_absolute;
};

/* Returns the first place to look at. `from` is the full path of the field that refers. */
struct field_search field_search_begin(enum ctf_scope scope, const char *from, const char *path);
/* Moves to the next place. Returns false if there is none. */
bool field_search_next(struct field_search *search);
/* Whether the field with this full path, in the reference's scope, is at that place. */
bool field_search_matches(const struct field_search *search, const char *full_path);
