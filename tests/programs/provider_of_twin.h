/* The LTTng-UST provider for twin.c, which emits the same events under either tracer. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER twin
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "provider_of_twin.h"

#if !defined(PROVIDER_OF_TWIN_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define PROVIDER_OF_TWIN_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(twin, item, LTTNG_UST_TP_ARGS(long, n, const char *, word, const int *, near),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int64_t, n, n) lttng_ust_field_string(word, word)
		lttng_ust_field_float(double, half, (double)n / 2)
		lttng_ust_field_sequence(int32_t, near, near, uint32_t, n % 3)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(twin, item, LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO)
LTTNG_UST_TRACEPOINT_EVENT(twin, alarm, LTTNG_UST_TP_ARGS(long, n),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int64_t, n, n)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(twin, alarm, LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING)
LTTNG_UST_TRACEPOINT_EVENT(twin, note, LTTNG_UST_TP_ARGS(long, m),
	LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int64_t, m, m)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
