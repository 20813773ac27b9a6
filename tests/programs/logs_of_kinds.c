/* LTTng-UST's printf forms, which cannot share a file with a provider. */
#include <lttng/tracef.h>
#include <lttng/tracelog.h>

void write_logs(long n, const char *word)
{
	tracef("%ld %s", n, word);
	lttng_ust_tracelog(LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR, "%*ld", 200 * (int)n, n);
}
