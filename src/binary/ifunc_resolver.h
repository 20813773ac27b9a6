/* Finds the function that is really called where a symbol is only a resolver, as strlen is. */
#pragma once

#include "binary/elf_object.h"

/*
 * Asks the process, if pid is not 0 and it has chosen. Otherwise runs the resolver in a child that
 * can make no system call. Gives why it cannot tell, or NULL.
 */
const char *resolver_follow(struct objects *objects, const struct object *object, uint64_t resolver,
			    uint32_t pid, uint64_t *ret);
