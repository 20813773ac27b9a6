/* For the targets that read traces. */
#pragma once

#include "fuzz.h"

/*
 * The parts are the metadata, two streams, the side files and a stream of another trace. The last
 * byte chooses whether to view the trace, report on it or export it.
 */
void read_trace(const char *data, size_t size);
