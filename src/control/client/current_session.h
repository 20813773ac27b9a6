/*
 * The current session, which commands act on unless they name another. Its name is kept in the file
 * .lttngrc in the user's home directory, where lttng keeps it too.
 */
#pragma once

#include "base/error.h"

/* Returns the current session's name, which the caller frees, or NULL if there is none. */
char *current_session(void);
/* Makes `name` the current session. With NULL, there is then no current session. */
struct error *current_session_set(const char *name);
