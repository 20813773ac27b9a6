#include "sink/size_limit.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/units.h"
#include "sink/directory.h"
#include "sink/retention.h"

/* The bytes to allow for directories that are made or that grow after a part has been measured. */
#define DIRECTORY_SLACK (24 * KIB)
/* A recording has about this many chunks once it has reached its size. */
enum { CHUNKS_WANTED = 8 };
#define FIRST_CHUNK_SIZE MIB
/* About how many inodes a small part takes. */
enum { INODES_PER_PART = 16 };

struct size_limit {
	uint64_t max_size;
	const struct directory *top;
	struct retention *retention;
	uint64_t extended_size; /* the size to which the open chunk's packets may grow, or 0 */
	bool lacks_inodes; /* the disk has been short of inodes, so smaller chunks would not help */
	uint64_t disk_room; /* the parts' size plus the free space, when that was last measured */
	uint64_t failures_seen; /* how often the disk had been full by then */
};

struct size_limit *size_limit_create(uint64_t max_size, const struct directory *top,
				     struct retention *retention)
{
	struct size_limit *limit = xcalloc(1, sizeof(*limit));
	*limit = (struct size_limit){ max_size, top, .retention = retention };
	return limit;
}

uint64_t size_limit_overhead(const struct size_limit *limit)
{
	struct stat info;
	return DIRECTORY_SLACK +
	       (fstat(limit->top->fd, &info) == 0 ? MAX(512 * info.st_blocks, info.st_size) : 0);
}

bool size_limit_fit(struct size_limit *limit, const struct directory *part)
{
	retention_set_open_bytes(limit->retention,
				 directory_measure(part) + size_limit_overhead(limit));
	return retention_make_room(limit->retention, 0, false);
}

void size_limit_end_part(struct size_limit *limit, const struct directory *part, uint64_t events)
{
	retention_add(limit->retention, limit->top->fd, basename(part->path),
		      directory_measure(part), events);
}

static uint64_t capacity(const struct size_limit *limit, const struct retention_state *state)
{
	uint64_t room = MIN(limit->max_size, limit->disk_room);
	if (!state->bytes_when_full || limit->lacks_inodes)
		return room;
	// A quota, or another program that fills the disk, shows only when a write fails. What has
	// been freed since then may be usable again.
	bool is_measured_since = limit->disk_room != UINT64_MAX &&
				 limit->failures_seen == state->failures;
	uint64_t freed = is_measured_since && limit->disk_room > state->room_when_full ?
				 limit->disk_room - state->room_when_full :
				 0;
	return MIN(room, MAX(state->bytes_when_full + freed, state->bytes));
}

uint64_t size_limit_capacity(const struct size_limit *limit)
{
	struct retention_state state = retention_state(limit->retention);
	return capacity(limit, &state);
}

static uint64_t measure_capacity(struct size_limit *limit)
{
	struct retention_state state = retention_state(limit->retention);
	struct statvfs disk = { 0 };
	limit->disk_room = fstatvfs(limit->top->fd, &disk) == 0 && disk.f_blocks ?
				   state.bytes + disk.f_bavail * disk.f_frsize :
				   UINT64_MAX;
	limit->failures_seen = state.failures;
	limit->lacks_inodes |= disk.f_files && disk.f_favail < INODES_PER_PART;
	return capacity(limit, &state);
}

void size_limit_begin_part(struct size_limit *limit)
{
	limit->extended_size = 0;
	measure_capacity(limit);
}

uint64_t size_limit_snapshot_room(struct size_limit *limit)
{
	uint64_t room = measure_capacity(limit);
	// A snapshot can be trimmed to the limit later, but must fit the disk as it is written.
	return room < limit->max_size ? room / 4 * 3 : room;
}

bool size_limit_chunk_is_full(const struct size_limit *limit, uint64_t packet_bytes,
			      uint64_t owed_bytes)
{
	struct retention_state state = retention_state(limit->retention);
	uint64_t room = capacity(limit, &state);
	// The first chunks are small, so that there is an old one to delete if the disk fills.
	uint64_t share =
		MIN(room / CHUNKS_WANTED, MAX(state.bytes - state.open_bytes, FIRST_CHUNK_SIZE));
	share = MAX(share, MIN(limit->extended_size, 2 * (room / CHUNKS_WANTED)));
	// Metadata and sidecar files can make a chunk much larger than its packets.
	return packet_bytes >= share || state.open_bytes + owed_bytes >= room / 2;
}

bool size_limit_extend_chunk(struct size_limit *limit, uint64_t packet_bytes, uint64_t owed_bytes)
{
	limit->extended_size = 2 * packet_bytes;
	return !size_limit_chunk_is_full(limit, packet_bytes, owed_bytes);
}

bool size_limit_chunk_has_events(const struct size_limit *limit)
{
	return retention_state(limit->retention).open_events != 0;
}

bool size_limit_needs_old_chunk(const struct size_limit *limit)
{
	return retention_needs_piece(limit->retention);
}
