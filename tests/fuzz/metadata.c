/* A trace that is mostly metadata, whose events are decoded as that says and printed. */
#include "traces.h"

void fuzz(const char *data, size_t size)
{
	struct reader *reader = open_trace(data, size);
	if (reader)
		query_trace(reader, NULL, NULL, print_trace);
}
