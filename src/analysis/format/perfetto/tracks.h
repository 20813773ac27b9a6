/*
 * Gives processes and threads their ids and tracks in a Perfetto export, and declares each track
 * when it is first needed. Perfetto knows neither PID namespaces nor boots, so two threads may
 * claim the same id. The later one then gets an id that is larger than any that Linux uses.
 */
#pragma once

#include "analysis/format/perfetto/packets.h"
#include "analysis/state/trace_state.h"

/*
 * A uuid is the number by which Perfetto knows a track. These are the fixed uuids: those of losses,
 * and of events whose thread is not known.
 */
enum { LOSS_TRACK = 1, NO_THREAD_TRACK, LAST_RESERVED_TRACK };

/* A thread's ids in the export, and the uuids of its own and its process's tracks. */
struct thread_track {
	int64_t pid;
	int64_t tid;
	uint64_t track;
	uint64_t process_track;
};

/* The ids and tracks given out so far. Set `packets` and `first_pass`, and zero the rest. */
struct tracks {
	struct packets *packets;
	/*
	 * The export reads the trace twice. This is the trace state of the first pass, which has
	 * read the whole trace and so knows every thread.
	 */
	const struct trace_state *first_pass;
	struct map ids;		   /* the exported ids, by boot, PID namespace and original id */
	struct map taken_ids;	   /* the set of exported ids */
	struct map process_tracks; /* each process's track uuid, by exported process id */
	struct map thread_tracks;  /* each struct thread_track, by exported thread id */
	/* The tracks that tracks_take_overflow() has made, by process and pair. */
	struct map overflow_queues;
	uint64_t count;		  /* how many uuids tracks_new() has given out */
	bool has_no_thread_track; /* whether NO_THREAD_TRACK has been declared */
};

void tracks_destroy(struct tracks *tracks);

/* Returns a uuid that no track has yet. */
static inline uint64_t tracks_new(struct tracks *tracks)
{
	return LAST_RESERVED_TRACK + ++tracks->count;
}

/* Converts a wall time to the time that the export's packets carry. */
static inline uint64_t tracks_time(const struct tracks *tracks, int64_t wall_time)
{
	return (uint64_t)wall_time - tracks->first_pass->clock_offset;
}

/*
 * Returns the export's id for the process or thread of `recording` that has `id` in the PID
 * namespace `pid_ns`. Returns 0 if `id` is not positive.
 */
int64_t tracks_id(struct tracks *tracks, const struct recording_state *recording, uint32_t pid_ns,
		  int64_t id);

/*
 * Returns the ids and tracks of `known`, which should be a thread of the first pass, and declares
 * the tracks if they are new. The result is kept in the thread's `user_data`.
 */
const struct thread_track *tracks_add_thread(struct tracks *tracks, struct thread *known);
/*
 * Returns the ids and tracks of a thread of the second pass, which writes the export, and declares
 * the tracks if they are new. It takes the thread's names and process from `first_pass`, if the
 * thread is known there.
 */
const struct thread_track *tracks_find_thread(struct tracks *tracks, struct thread *thread);

/*
 * Returns the uuid of a track for an instance of the pair `type` that cannot go on its thread's
 * track, where slices must nest. The track is below the thread's process, and has no other slice
 * between the wall times `begin` and `end`.
 */
uint64_t tracks_take_overflow(struct tracks *tracks, struct thread *thread,
			      const struct pair_type *type, int64_t begin, int64_t end);
