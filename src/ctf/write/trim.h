/* Removes the oldest packets from a snapshot that has turned out larger than its limit. */
#pragma once

#include "ctf/write/writer.h"

/*
 * Frees at least `bytes` from the files of these streams if it can, and always keeps the newest
 * packet. The streams must have listed their packets, and the spool must be idle. Returns the
 * number of events that were removed, which is 0 when nothing more can be.
 */
uint64_t streams_trim(struct ctf_stream *const *streams, size_t count, uint64_t bytes);
