/* Where in the source an instruction came from. */
#pragma once

enum { SOURCE_PLACES_MAX = 16 };

struct source_place {
	const char *function; /* mangled, or "" */
	const char *file;     /* or "" */
	unsigned line;
};
