/* The position in the source code that a machine instruction was compiled from. */
#pragma once

/*
 * The most source locations that are kept for one instruction. An instruction has one location, and
 * one more for each level of inlining.
 */
enum { SOURCE_LOCATIONS_MAX = 16 };

struct source_location {
	const char *function; /* the mangled name, or "" if unknown */
	const char *file;     /* "" or NULL if unknown */
	unsigned line;
};
