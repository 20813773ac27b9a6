/*
 * Finds the function that really runs when an IFUNC symbol, such as strlen, is called. The symbol's
 * own address is only that of a resolver, which chooses an implementation when the program is
 * loaded.
 */
#pragma once

#include "binary/elf_object.h"

/*
 * Stores in `*ret` the address of the function that the IFUNC resolver at `resolver` chooses. If
 * `pid` is not 0 and that process has already chosen, its choice is read from its memory. Otherwise
 * the resolver runs in an unprivileged child process under strict seccomp. Returns NULL, or the
 * reason for failure, for the user.
 */
const char *ifunc_resolve(struct elf_objects *objects, const struct elf_object *object,
			  uint64_t resolver, uint32_t pid, uint64_t *ret);
