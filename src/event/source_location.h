/* Where in the source an instruction came from. */
#pragma once

enum { SOURCE_LOCATIONS_MAX = 16 };

struct source_location {
	const char *function; /* mangled, or "" */
	const char *file;     /* or "" */
	unsigned line;
};
