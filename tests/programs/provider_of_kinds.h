/* An LTTng-UST provider with every kind of field. It uses the older names of LTTng's macros. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER kinds
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "provider_of_kinds.h"

#if !defined(PROVIDER_OF_KINDS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define PROVIDER_OF_KINDS_H

#include <lttng/tracepoint.h>
#include <stdint.h>

/* clang-format off */
TRACEPOINT_ENUM(kinds, size, TP_ENUM_VALUES(ctf_enum_auto("none") ctf_enum_range("few", 1, 3)
	ctf_enum_auto("four") ctf_enum_value("many \"quoted\"", 100)))
TRACEPOINT_ENUM(kinds, sign, TP_ENUM_VALUES(ctf_enum_range("below", -9, -1) ctf_enum_value("zero", 0)))

TRACEPOINT_EVENT(kinds, numbers, TP_ARGS(long, n), TP_FIELDS(
	ctf_integer(int8_t, i8, -n) ctf_integer(uint8_t, u8, 250 + n) ctf_integer(int16_t, i16, -n)
	ctf_integer(uint16_t, u16, -n) ctf_integer(int32_t, i32, -n) ctf_integer(uint32_t, u32, -n)
	ctf_integer(int64_t, n, n) ctf_integer(uint64_t, u64, -n) ctf_integer_hex(uint8_t, x8, n)
	ctf_integer_hex(int, signed_x, -n) ctf_integer_hex(uintptr_t, x64, n << 40)
	ctf_integer_network(uint16_t, port, 0x5000 + n) ctf_integer_network_hex(uint32_t, ip, 0x100007f)
	ctf_float(float, f32, (float)n / 3) ctf_float(double, f64, (double)n / 3)
	ctf_enum(kinds, size, unsigned, size, n) ctf_enum(kinds, sign, int8_t, sign, -n)
	ctf_integer_nowrite(long, secret, 7 * n) ctf_string(last, "last")))
TRACEPOINT_LOGLEVEL(kinds, numbers, TRACE_WARNING)

TRACEPOINT_EVENT(kinds, runs, TP_ARGS(long, n, const int16_t *, shorts, const char *, text), TP_FIELDS(
	ctf_string(text, text) ctf_string(null, (const char *)0) ctf_array(int16_t, array, shorts, 3)
	ctf_array_hex(uint8_t, bytes, (const uint8_t *)shorts, 2)
	ctf_array_network(int16_t, swapped, shorts, 2) ctf_array_text(char, padded, text, 24)
	ctf_array_text(char, cut, text, 2) ctf_sequence(int16_t, sequence, shorts, uint8_t, n % 4)
	ctf_sequence_network_hex(int16_t, swapped_sequence, shorts, size_t, n % 3)
	ctf_sequence_text(char, counted, text, unsigned, 3 * n)
	ctf_string_nowrite(hidden, text) ctf_sequence_nowrite(int16_t, unseen, shorts, unsigned, 2)
	ctf_integer(long, n, n)))

TRACEPOINT_EVENT(kinds, nothing, TP_ARGS(), TP_FIELDS())

TRACEPOINT_EVENT_CLASS(kinds, step, TP_ARGS(long, n), TP_FIELDS(ctf_integer(long, n, n)))
TRACEPOINT_EVENT_INSTANCE(kinds, step, tick, TP_ARGS(long, n))
TRACEPOINT_EVENT_INSTANCE(kinds, step, tock, TP_ARGS(long, n))
TRACEPOINT_LOGLEVEL(kinds, tock, TRACE_INFO)
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
