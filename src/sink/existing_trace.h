/*
 * Tells an earlier trace in an output directory from a user's own files that have the same names.
 */
#pragma once

#include "base/error.h"
#include "base/strings.h"

/*
 * Adds to `ret` the names of a directory's entries that make up an earlier trace. Returns an error
 * if anything else has a name that a trace needs. `path` is the directory's path, for that error.
 */
struct error *existing_trace_find(int directory_fd, const char *path, struct strings *ret);
