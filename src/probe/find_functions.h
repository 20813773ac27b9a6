/* Finds functions. */
#pragma once

#include "probe/finder.h"

/* Adds every copy of the functions that the spec names. object is NULL for the kernel. */
struct error *probe_find_functions(struct probe_finder *finder, struct object *object);
