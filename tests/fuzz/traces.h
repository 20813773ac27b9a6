/* For the targets that read traces. */
#pragma once

#include "fuzz.h"

/*
 * The parts are the metadata, two streams and the side files. The last byte chooses whether to
 * view the trace, report on it or export it.
 */
void read_trace(const char *data, size_t size);
