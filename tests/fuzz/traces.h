/* What the fuzz targets that read traces have in common. */
#pragma once

#include "fuzz.h"

/*
 * Writes a fuzzer's input as a trace, and reads it. The input's parts are the metadata, two
 * streams, the sidecar files and a stream of a second trace. Its last byte chooses whether to view
 * the trace, report on it or export it.
 */
void read_trace(const char *data, size_t size);
