#pragma once

#include "analysis/format/perfetto/packets.h"
#include "analysis/state/trace_state.h"

enum { LOSS_TRACK = 1, NO_THREAD_TRACK, LAST_RESERVED_TRACK };

/* Where a thread is in the export. */
struct thread_track {
	int64_t pid;
	int64_t tid;
	uint64_t track;
	uint64_t process_track;
};

struct tracks {
	struct packets *packets;
	const struct trace_state *first_pass;
	struct map ids;
	struct map taken_ids;
	struct map process_tracks;
	struct map thread_tracks;
	struct map overflow_queues;
	uint64_t count;
	bool has_no_thread_track;
};

void tracks_destroy(struct tracks *tracks);

static inline uint64_t tracks_new(struct tracks *tracks)
{
	return LAST_RESERVED_TRACK + ++tracks->count;
}

static inline uint64_t tracks_time(const struct tracks *tracks, int64_t wall_time)
{
	return (uint64_t)wall_time - tracks->first_pass->clock_offset;
}

int64_t tracks_id(struct tracks *tracks, const struct recording_state *recording, uint32_t pid_ns,
		  int64_t id);

const struct thread_track *tracks_add_thread(struct tracks *tracks, struct thread *known);
const struct thread_track *tracks_find_thread(struct tracks *tracks, struct thread *thread);

uint64_t tracks_take_overflow(struct tracks *tracks, struct thread *thread,
			      const struct pair_type *type, int64_t begin, int64_t end);
