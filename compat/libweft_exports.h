/*
 * libweft-compat.so: the one copy of libweft that the stand-ins and the preloaded libraries share,
 * with the state dump. It has no thread. These names are private, and change with weft's version.
 */
#pragma once

/* A program's own libweft may be loaded too, so weft.h must not lead there. */
#ifndef INSIDE_LIBWEFT_COMPAT
#define weft_bind_ weft_compat_bind
#endif
#include <weft.h>

#include "compat/exported.h"
#include "runtime/libweft/thread.h"

#ifdef INSIDE_LIBWEFT_COMPAT
exported int weft_compat_bind(struct weft_event_ *event);
#endif

/* As weft_define(). NULL with errno on failure. */
exported struct weft_event_ *weft_compat_define(const struct weft_definition *definition);
/* An event that is never emitted. The sessions that it binds to tell their users the reason. */
exported struct weft_event_ *weft_compat_refuse(const char *provider, const char *name, int level,
						const char *reason);
/* Takes one of those out of `weft events`, until it is defined again. */
exported void weft_compat_unlist(struct weft_event_ *event);

/* For an event that is on. site is as in struct caller. */
exported void weft_compat_emit(struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
			       const void *site);

/* Counts one that there was no memory for. */
exported void weft_compat_lose(struct weft_event_ *event);

/* As weft_compat_emit(), once the sessions know of the file that the caller's code is in. */
exported void weft_compat_emit_about(struct weft_event_ *event, const uint64_t *values,
				     CALLER_PARAMETERS);
/* Tells the sessions of all libraries that have come or gone. */
exported void weft_compat_survey(void);

exported bool weft_compat_is_traceable(void);
/*
 * Never returns. It calls update_flags whenever the rules may have changed, and that says if any is
 * on. It sets and wakes the futex has_begun once recorders know to wait for it.
 */
exported _Noreturn void weft_compat_follow(bool (*update_flags)(void), _Atomic uint32_t *has_begun);

/* Binds it, and gives whether any session wants it, even one that it could not join. */
static inline bool compat_is_selected(struct weft_event_ *event)
{
	return weft_on_(event) || __atomic_load_n(&event->off_at, __ATOMIC_RELAXED) !=
					  __atomic_load_n(event->generation, __ATOMIC_RELAXED);
}

/* Emits one that WEFT_EVENT has declared, for the caller of the function that this is in. */
#define compat_trace(provider, name, ...)                                                    \
	(weft_enabled(provider, name) ?                                                      \
		 weft_compat_emit(&weft_event_##provider##_weft_##name,                      \
				  (const uint64_t[]){ __VA_ARGS__ }, CALLER_OF_THIS, NULL) : \
		 (void)0)
