/* The events that the benchmarks emit: LTTng-UST's if PEER_LTTNG is defined, or else Weft's. */
#pragma once

#include <stdint.h>

#ifdef PEER_LTTNG

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_provider.h"

#define emit_numbers(a, b) lttng_ust_tracepoint(bench, numbers, a, b)
#define emit_string(a, text) lttng_ust_tracepoint(bench, string, a, text)

#else

#include <weft.h>

WEFT_EVENT(bench, numbers, WEFT_I32(a), WEFT_I64(b));
WEFT_EVENT(bench, string, WEFT_I32(a), WEFT_STRING(text));

#define emit_numbers(a, b) weft_trace(bench, numbers, a, b)
#define emit_string(a, text) weft_trace(bench, string, a, text)

#endif
