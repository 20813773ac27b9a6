/* Turns the mangled symbols of C++ and Rust functions back into their names in the source. */
#pragma once

#include <stdbool.h>

/*
 * Returns the demangled form of `name`, which the caller frees. `with_parameters` adds a C++
 * function's parameter list. Returns NULL if `name` is not mangled, or if the result would exceed
 * 64 KiB.
 */
char *demangle(const char *name, bool with_parameters);
