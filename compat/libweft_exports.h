/*
 * The interface of libweft-compat.so. That library is the one copy of libweft that the LTTng-UST
 * compatibility libraries and the --preload libraries share, together with the state dump. It
 * starts no thread. Its symbols are private to weft, and may change with any version.
 */
#pragma once

/*
 * The program may have its own libweft loaded too. So weft_bind_ is renamed, to make the code in
 * weft.h bind our events through libweft-compat.so.
 */
#ifndef INSIDE_LIBWEFT_COMPAT
#define weft_bind_ weft_compat_bind
#endif
#include <weft.h>

#include "compat/exported.h"
#include "runtime/libweft/thread.h"

#ifdef INSIDE_LIBWEFT_COMPAT
exported int weft_compat_bind(struct weft_event_ *event);
#endif

/* Defines an event at run time, as weft_define() does. Returns NULL with errno set on failure. */
exported struct weft_event_ *weft_compat_define(const struct weft_definition *definition);
/*
 * Defines a refused event, which is never emitted. Binding it makes each recorder that selects it
 * show `reason` to the user. Returns NULL if there is no memory.
 */
exported struct weft_event_ *weft_compat_refuse(const char *provider, const char *name, int level,
						const char *reason);
/* Hides a defined or refused event from `weft events`, until the event is defined again. */
exported void weft_compat_unlist(struct weft_event_ *event);

/*
 * Emits an event that is on, after writing the state dump if one is due. `ip`, `sp`, `fp` and
 * `site` identify the emitting code, as in struct caller (thread.h).
 */
exported void weft_compat_emit(struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
			       const void *site);

/* Counts an event that is on as lost, because there was no memory to assemble its fields. */
exported void weft_compat_lose(struct weft_event_ *event);

/*
 * Emits an event that is on. First it makes sure that the recorders know of the file that has the
 * code at `ip`, so that readers can name that address.
 */
exported void weft_compat_emit_about(struct weft_event_ *event, const uint64_t *values,
				     CALLER_PARAMETERS);
/*
 * Reports to the recorders all libraries that have been loaded or unloaded since the process's
 * mappings were last read.
 */
exported void weft_compat_survey(void);

/* Returns false in a process that can never be traced, as when WEFT_DISABLE is set. */
exported bool weft_compat_is_traceable(void);
/*
 * The body of the watcher thread (watcher_thread.h). It calls `update_flags` whenever the rules may
 * have changed, and that callback returns whether any tracepoint is enabled. The thread sets and
 * wakes the futex `has_begun` as soon as recorders know to wait for this thread.
 */
exported _Noreturn void weft_compat_follow(bool (*update_flags)(void), _Atomic uint32_t *has_begun);

/*
 * Binds `event`, and returns whether any recorder selects it, even a recorder that the process has
 * failed to join for lack of memory.
 */
static inline bool compat_is_selected(struct weft_event_ *event)
{
	return weft_on_(event) || __atomic_load_n(&event->off_at, __ATOMIC_RELAXED) !=
					  __atomic_load_n(event->generation, __ATOMIC_RELAXED);
}

/*
 * Emits an event that WEFT_EVENT declared, if it is on, and attributes it to the caller of the
 * enclosing function. The remaining arguments are the fields, as 64-bit words.
 */
#define compat_trace(provider, name, ...)                                                    \
	(weft_enabled(provider, name) ?                                                      \
		 weft_compat_emit(&weft_event_##provider##_weft_##name,                      \
				  (const uint64_t[]){ __VA_ARGS__ }, CALLER_OF_THIS, NULL) : \
		 (void)0)
