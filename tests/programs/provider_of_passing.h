/*
 * An LTTng-UST provider whose fields point to memory that is freed or overwritten as soon as their
 * expressions have been evaluated.
 */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER passing
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "provider_of_passing.h"

#if !defined(PROVIDER_OF_PASSING_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define PROVIDER_OF_PASSING_H

#include <arpa/inet.h>
#include <lttng/tracepoint.h>
#include <string>

/* clang-format off */
// NOLINTNEXTLINE(performance-unnecessary-value-param): the copy is what is tested
TRACEPOINT_EVENT(passing, values, TP_ARGS(uint32_t, number, std::string, copy), TP_FIELDS(
	ctf_sequence_text(char, text, std::string(30, 'y').c_str(), unsigned, 30)
	ctf_string(copy, copy.c_str()) ctf_string_nowrite(unseen, copy.c_str())
	ctf_array(uint8_t, bytes, &number, 4)
	ctf_string(source, inet_ntoa(in_addr{ 0x01010101 }))
	ctf_string(target, inet_ntoa(in_addr{ 0x02020202 }))))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
