/* The LTTng-UST provider of the events in events.h. LTTng's macros include this file repeatedly. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "./lttng_provider.h"

#if !defined(LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_PROVIDER_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(bench, numbers,
	LTTNG_UST_TP_ARGS(int32_t, a, int64_t, b),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int32_t, a, a)
			    lttng_ust_field_integer(int64_t, b, b)))

LTTNG_UST_TRACEPOINT_EVENT(bench, string,
	LTTNG_UST_TP_ARGS(int32_t, a, const char *, text),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int32_t, a, a)
			    lttng_ust_field_string(text, text)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
