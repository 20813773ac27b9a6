/* What the libraries of --preload share. */
#pragma once

#include <dlfcn.h>

#include "compat/libweft_exports.h"

/* Initial-exec, since the other models call malloc. */
#define per_thread __thread __attribute__((tls_model("initial-exec")))

/* Sets the variable next_NAME to the next library's function of that name. */
#define find_next(name) (next_##name = (__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/*
 * That function. The file's find_all() finds all at once, at the latest in a constructor: later,
 * dlsym() would clear an error that the program has yet to fetch, and call free() to do so.
 */
#define next(name)                                                               \
	(likely(__atomic_load_n(&next_##name, __ATOMIC_RELAXED)) ? next_##name : \
								   (find_all(), next_##name))

#define as_word(pointer) ((uintptr_t)(pointer))
