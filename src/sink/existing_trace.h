/* Tells an earlier trace in an output directory from a user's own files that have the same names.
 */
#pragma once

#include "base/error.h"
#include "base/strings.h"

/*
 * Adds the names of the entries that make up such a trace. It is an error if a name that a trace
 * needs is taken by anything else. path is for the message.
 */
struct error *existing_trace_find(int directory_fd, const char *path, struct strings *ret);
