/*
 * A tracepoint of LTTng's tests a flag, so a thread must set that when the rules change. Where
 * there is no thread, the flags stay set, and each call looks at the rules itself.
 */
#pragma once

#include "compat/libweft_exports.h"

/* Starts the thread, if there is none. Only where malloc() may be called, and without the lock. */
void watcher_start(void);

/* These need the sites' lock. This one gives whether an event's flag must be set. */
bool watcher_flag_is_needed(struct weft_event_ *event);
/* They ask that of each of their events, and give whether any is set. */
bool providers_update_flags(void);
bool tracef_update_flags(void);
