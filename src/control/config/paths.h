/* Works out where sessions write their traces, and where a user's own files are kept. */
#pragma once

#include "base/error.h"

/* The reason for refusing a URL or an option that names a relay daemon. */
#define NO_RELAY                                                                          \
	"weft sends no traces to a relay; write to a directory, or read with --live and " \
	"--live-address"

/*
 * Turns a path or a file:// URL into an absolute path, taking a relative one from `directory`. It
 * refuses any other URL. On success, it frees the old `*ret`, and the caller frees the new one.
 */
struct error *destination_parse(const char *directory, const char *url, char **ret);
/* Returns whether `url` names a relay on this machine, with the default ports and no directory. */
bool url_is_local_relay(const char *url);

/*
 * Returns the absolute path of `name` under LTTNG_HOME, or else under the user's home directory. If
 * that directory is relative, it is taken from `directory`. The caller frees the path.
 */
char *home_path(const char *directory, const char *name);
/* Returns the directory that a session writes to unless it is given one. The caller frees it. */
char *default_trace_path(const char *session, bool is_live);
