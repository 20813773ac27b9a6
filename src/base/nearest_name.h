/* Finds the real name that a mistyped one was meant to be. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Set typed, and offer each real name. best stays NULL unless one is close. */
struct nearest {
	const char *typed;
	const char *best;
	size_t distance;
};

void nearest_consider(struct nearest *nearest, const char *name);
/* Adds "did you mean ...?" to an error or, if nothing is close, the other advice. */
struct error *nearest_advise(const struct nearest *nearest, struct error *err,
			     const char *otherwise);
