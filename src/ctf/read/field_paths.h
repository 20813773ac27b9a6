/*
 * Searches for the field that a sequence names as its length, or a variant as its tag.
 *
 * An absolute location is looked for only at the top of its scope. A relative one is looked for in
 * the structure that holds the sequence or variant, then in each structure around that one, and
 * last in the scopes that were read earlier. Each of those candidates is tried with the names
 * exactly as they are, and then without their leading underscores.
 */
#pragma once

#include "ctf/read/classes/field_class.h"

/*
 * The current candidate of a search: the field in `scope` whose full path is `prefix` followed by
 * `path`.
 */
struct field_search {
	enum ctf_scope scope;
	/*
	 * The names of the enclosing structures, each followed by a dot. Only the first
	 * `prefix_length` bytes count.
	 */
	const char *prefix;
	size_t prefix_length;
	const char *path;
	bool ignores_underscores; /* whether names are compared without one leading underscore */
	bool is_absolute;
};

/*
 * Returns a search for `location`, at its first candidate. `scope` and `from` are the scope and the
 * full path of the sequence or variant that refers to the location.
 */
struct field_search field_search_begin(enum ctf_scope scope, const char *from,
				       const struct field_location *location);
/* Moves a search to its next candidate. Returns false if there is none. */
bool field_search_next(struct field_search *search);
/*
 * Returns whether the field with this full path, in the search's scope, is the current candidate.
 */
bool field_search_matches(const struct field_search *search, const char *full_path);
