/*
 * The watcher thread. An LTTng tracepoint only tests a flag, so a thread has to set the flags
 * whenever the rules change. In a process without that thread, such as a forked child, the flags
 * stay set, and each call of a tracepoint checks the rules itself.
 */
#pragma once

#include "compat/libweft_exports.h"

/*
 * Starts the watcher thread, unless it is running. Call this only where malloc() is safe, and
 * without holding weft_sites_lock().
 */
void watcher_start(void);

/*
 * Returns whether the tracepoints for `event` must have their flags set, so that they call their
 * probes. The caller must hold weft_sites_lock().
 */
bool watcher_flag_is_needed(struct weft_event_ *event);
/*
 * Two functions that update tracepoints' flags to match the rules: the first for providers'
 * tracepoints, and the second for those of tracef and tracelog. Each returns whether any of its
 * flags is set. The caller must hold weft_sites_lock().
 */
bool providers_update_flags(void);
bool tracef_update_flags(void);
