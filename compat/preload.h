/* What the libraries of --preload share. */
#pragma once

#include <dlfcn.h>

#include "compat/core.h"

/* Initial-exec, since the other models call malloc. */
#define per_thread __thread __attribute__((tls_model("initial-exec")))

/* The next library's function of this name, which must be in a variable next_NAME. */
#define next(name)                                                 \
	(likely(__atomic_load_n(&next_##name, __ATOMIC_RELAXED)) ? \
		 next_##name :                                     \
		 (next_##name = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)))

#define word(pointer) ((uintptr_t)(pointer))
