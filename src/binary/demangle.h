/* The names of C++ and Rust functions, as their source has them. */
#pragma once

#include <stdbool.h>

/* For the caller to free. NULL if the name is not mangled, or would be over 64 KiB. */
char *demangle(const char *name, bool with_parameters);
