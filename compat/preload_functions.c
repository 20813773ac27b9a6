/*
 * --preload functions: the hooks of -finstrument-functions, which emit the events of LTTng's
 * liblttng-ust-cyg-profile.
 */
#include "compat/preload.h"

WEFT_EVENT_AT(WEFT_DEBUG_FUNCTION, lttng_ust_cyg_profile, func_entry, WEFT_HEX64(addr),
	      WEFT_HEX64(call_site));
WEFT_EVENT_AT(WEFT_DEBUG_FUNCTION, lttng_ust_cyg_profile, func_exit, WEFT_HEX64(addr),
	      WEFT_HEX64(call_site));

exported void __cyg_profile_func_enter(void *function, void *call_site);
exported void __cyg_profile_func_exit(void *function, void *call_site);

void __cyg_profile_func_enter(void *function, void *call_site)
{
	if (weft_enabled(lttng_ust_cyg_profile, func_entry))
		weft_compat_emit_about(&weft_event_lttng_ust_cyg_profile_weft_func_entry,
				       (const uint64_t[]){ as_word(function), as_word(call_site) },
				       CALLER_OF_THIS);
}

void __cyg_profile_func_exit(void *function, void *call_site)
{
	compat_trace(lttng_ust_cyg_profile, func_exit, as_word(function), as_word(call_site));
}
