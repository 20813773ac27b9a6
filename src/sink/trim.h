/*
 * Removes the oldest packets from a snapshot on the disk that has turned out larger than its limit.
 */
#pragma once

#include "sink/directory.h"
#include "sink/spool.h"

/*
 * Trims the files of the snapshot in `directory` until it takes at most `limit` bytes, counting
 * `extra` bytes that have yet to be written. The newest packet always stays. If even removing every
 * packet could not reach the limit, the packets are trimmed to half of the limit instead. A file is
 * trimmed only if `listed` in its `struct sink_file` has its packets. The spool must be idle.
 * Returns how many events were removed.
 */
uint64_t snapshot_trim(const struct directory *directory, struct spool_file *const *files,
		       size_t count, uint64_t limit, uint64_t extra);
