/*
 * Removes the oldest packets from a snapshot on the disk that has turned out larger than its limit.
 */
#pragma once

#include "sink/directory.h"
#include "sink/spool.h"

/*
 * Trims the files of the snapshot in `directory` until it takes at most `limit` bytes, together
 * with `extra` bytes that it has yet to get. The newest packet always stays. If no trimming could
 * reach the limit, the events keep half of the limit. The spool must be idle. Returns how many
 * events went. A file is trimmed only if its packets have been listed.
 */
uint64_t snapshot_trim(const struct directory *directory, struct spool_file *const *files,
		       size_t count, uint64_t limit, uint64_t extra);
