/* The same events under either tracer. Usage: twin FIRST END */
#include <stdint.h>
#include <stdlib.h>

#ifdef PEER_LTTNG

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "provider_of_twin.h"

#define emit lttng_ust_tracepoint
#define emit_item(n, word, near) lttng_ust_tracepoint(twin, item, n, word, near)

#else

#include <weft.h>

WEFT_EVENT_AT(WEFT_INFO, twin, item, WEFT_I64(n), WEFT_STRING(word), WEFT_F64(half),
	      WEFT_ARRAY(I32, near));
WEFT_EVENT_AT(WEFT_WARNING, twin, alarm, WEFT_I64(n));
WEFT_EVENT(twin, note, WEFT_I64(m));

#define emit weft_trace
#define emit_item(n, word, near) weft_trace(twin, item, n, word, (double)(n) / 2, near, (n) % 3)

#endif

int main(int argc, char **argv)
{
	static const char *const words[] = { "tea", "coffee", "cocoa", "a*b" };
	for (long n = strtol(argv[argc - 2], NULL, 10); n < strtol(argv[argc - 1], NULL, 10); n++) {
		const int near[] = { (int)n - 1, (int)n + 1 };
		emit_item(n, words[n % 4], near);
		emit(twin, alarm, n);
		emit(twin, note, n);
	}
	return 0;
}
