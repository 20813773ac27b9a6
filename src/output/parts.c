#include "output/parts.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/units.h"

/* For directories that are made or that grow after a part has been measured. */
#define DIRECTORY_SLACK (24 * KIB)
/* A recording has about this many chunks once it has reached its size. */
enum { CHUNKS_WANTED = 8 };
#define FIRST_CHUNK_SIZE MIB
/* About what a small part takes. */
enum { INODES_PER_PART = 16 };

struct error *parts_begin(struct parts *parts, struct directory *ret)
{
	scoped_free char *name = xasprintf("%s%04u-%s", parts->prefix, ++parts->made,
					   date_format(DATE_IN_NAMES).text);
	parts->extended_size = 0;
	parts_measure_capacity(parts);
	return directory_create_in(ret, parts->top, name);
}

uint64_t parts_overhead(const struct parts *parts)
{
	struct stat info;
	return DIRECTORY_SLACK +
	       (fstat(parts->top->fd, &info) == 0 ? MAX(512 * info.st_blocks, info.st_size) : 0);
}

bool parts_fit(struct parts *parts, const struct directory *directory)
{
	if (!parts->max_size)
		return true;
	retention_set_open_bytes(parts->retention,
				 directory_measure(directory) + parts_overhead(parts));
	return retention_make_room(parts->retention, 0, false);
}

void parts_end(struct parts *parts, const struct directory *directory, uint64_t events)
{
	if (parts->max_size)
		retention_add(parts->retention, parts->top->fd, basename(directory->path),
			      directory_measure(directory), events);
}

void parts_abandon(struct parts *parts, const struct directory *directory)
{
	if (directory->fd >= 0)
		remove_trace_tree(parts->top->fd, basename(directory->path));
	parts->made--;
}

static uint64_t capacity(const struct parts *parts, const struct retention_state *state)
{
	uint64_t room = MIN(parts->max_size, parts->disk_room);
	if (!state->bytes_when_full || parts->lacks_inodes)
		return room;
	// A quota, or another program that fills the disk, shows only when a write fails. What has
	// been freed since then may be ours again.
	bool is_measured_since = parts->disk_room != UINT64_MAX &&
				 parts->failures_seen == state->failures;
	uint64_t freed = is_measured_since && parts->disk_room > state->room_when_full ?
				 parts->disk_room - state->room_when_full :
				 0;
	return MIN(room, MAX(state->bytes_when_full + freed, state->bytes));
}

uint64_t parts_capacity(const struct parts *parts)
{
	struct retention_state state = retention_state(parts->retention);
	return capacity(parts, &state);
}

uint64_t parts_measure_capacity(struct parts *parts)
{
	if (!parts->max_size)
		return UINT64_MAX;
	struct retention_state state = retention_state(parts->retention);
	struct statvfs disk = { 0 };
	parts->disk_room = fstatvfs(parts->top->fd, &disk) == 0 && disk.f_blocks ?
				   state.bytes + disk.f_bavail * disk.f_frsize :
				   UINT64_MAX;
	parts->failures_seen = state.failures;
	parts->lacks_inodes |= disk.f_files && disk.f_favail < INODES_PER_PART;
	return capacity(parts, &state);
}

bool parts_chunk_is_full(const struct parts *parts, uint64_t packet_bytes, uint64_t owed_bytes)
{
	struct retention_state state = retention_state(parts->retention);
	uint64_t room = capacity(parts, &state);
	// The first chunks are small, so that there is an old one to delete whenever the disk
	// fills.
	uint64_t share =
		MIN(room / CHUNKS_WANTED, MAX(state.bytes - state.open_bytes, FIRST_CHUNK_SIZE));
	share = MAX(share, MIN(parts->extended_size, 2 * (room / CHUNKS_WANTED)));
	// Metadata and side files can make a chunk much larger than its packets.
	return packet_bytes >= share || state.open_bytes + owed_bytes >= room / 2;
}

bool parts_extend_chunk(struct parts *parts, uint64_t packet_bytes, uint64_t owed_bytes)
{
	parts->extended_size = 2 * packet_bytes;
	return !parts_chunk_is_full(parts, packet_bytes, owed_bytes);
}
