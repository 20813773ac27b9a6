/* Suggests the valid name that a user most likely meant by a mistyped one. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/*
 * A search for the valid name that is closest to what the user typed. Set `typed`, zero the rest,
 * and pass each valid name to nearest_consider().
 */
struct nearest_name {
	const char *typed;
	const char *best; /* the closest name so far, or NULL if none is close enough */
	size_t distance;  /* the edit distance from `typed` to `best` */
};

/*
 * Makes `name` the best suggestion if it is close to the typed name, and closer than any earlier
 * one. The search borrows `name`.
 */
void nearest_consider(struct nearest_name *nearest, const char *name);

/*
 * Appends "did you mean 'NAME'?" to `err` if a close name was found, and the advice `otherwise` if
 * none was. Returns `err`.
 */
struct error *nearest_advise(const struct nearest_name *nearest, struct error *err,
			     const char *otherwise);
