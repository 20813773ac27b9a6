/* Helpers for the libraries of --preload, which wrap a program's calls and emit events for them. */
#pragma once

#include <dlfcn.h>

#include "compat/libweft_exports.h"

/* Declares a thread-local variable. It is initial-exec, since the other models call malloc(). */
#define per_thread __thread __attribute__((tls_model("initial-exec")))

/* Sets the variable next_NAME to the wrapped function: the next library's NAME. */
#define find_next(name) (next_##name = (__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/*
 * Evaluates to the wrapped function `name`. The including file defines find_all(), which must look
 * up all its functions at once, and run in a constructor at the latest. Later, dlsym() would clear
 * an error that the program has yet to fetch, and would call free() to do so.
 */
#define next(name)                                                               \
	(likely(__atomic_load_n(&next_##name, __ATOMIC_RELAXED)) ? next_##name : \
								   (find_all(), next_##name))

#define as_word(pointer) ((uintptr_t)(pointer))
