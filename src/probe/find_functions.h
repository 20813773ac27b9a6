/*
 * Finds all the code of the functions that a probe spec names: each function of that name, the
 * clones that the compiler made of it, and its inlined copies. Whatever cannot be covered is noted
 * in the finder's `gaps`, and becomes a warning.
 */
#pragma once

#include "probe/finder.h"

/*
 * Adds a site for each piece of code in `object` that `finder->spec` names. `object` is NULL for
 * the kernel.
 */
struct error *probe_find_functions(struct probe_finder *finder, struct elf_object *object);
