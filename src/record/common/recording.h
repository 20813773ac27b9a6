/* What the parts of a running session share. */
#pragma once

#include "output/output.h"
#include "record/common/recorder_config.h"
#include "record/common/recorder_options.h"
#include "record/common/timebase.h"
#include "record/state/state_store.h"
#include "runtime/shm/control_page.h"

struct recording {
	struct recorder_config config;
	struct recorder_desc desc; /* is filled only if applications are traced */
	struct timebase timebase;
	uint64_t counted_at; /* when the counters of losses were last all read */
	struct output *output;
	const struct rules *rules;
	bool is_snapshot; /* in the rings, for snapshots */
	bool is_shared;	  /* the output, with other sessions */
	const char *channel;
	struct file_limits file_limits;
	bool is_ending_chunk; /* so no record may be held back */
	bool wants_wake;      /* at the next event, if it notifies */
	struct contexts contexts;
	struct state_store state;
	int doorbell_fd; /* an eventfd, raised when any application rings */
	warning_handler *warn;
	bool has_gaps; /* events may have gone unrecorded and uncounted; a warning has said why */

	/* Told of each process that logs a name. It is the application's own word. */
	void (*on_writer)(void *argument, uid_t uid, uint32_t pid, uint32_t pid_ns);
	void *argument;

	/* Where a packet is copied to before it is parsed. */
	char packet[PACKET_SIZE_MAX + 64];
};

/* Whether what its buffers have had is out of them after a drain. */
static inline bool recording_drains(const struct recording *recording)
{
	return !recording->is_snapshot && recording->rules->mode != RECORDER_COUNTS;
}

/* The class of its streams and types in a user's trace. */
uint32_t recording_class(const struct recording *recording, uid_t uid);
/* A name for a new set of its streams, for the caller to free. */
char *recording_name_streams(const struct recording *recording, uid_t uid, bool per_cpu);
struct ctf_stream *recording_add_stream(const struct recording *recording, uid_t uid,
					const char *set, uint32_t number, uint32_t cpu);

/* Events that belong to no ring, and were lost since the counters were last read. */
void recording_lose(const struct recording *recording, uid_t uid, enum loss cause, uint64_t count);

/* How full the rings are, and have been. */
struct ring_usage {
	double fullest; /* from 0 to 1 */
	uint64_t used;	/* bytes, in all the rings */
	uint64_t discarded;
	uint64_t ring_size;
	unsigned ring_count;
	unsigned busy_count; /* of the rings that hold more than a packet */
	uint64_t quiet_used; /* bytes, in the others */
	bool has_state;	     /* of processes, which snapshots have besides */
};

/* One with less than a packet left is full. */
void ring_usage_add(struct ring_usage *usage, uint64_t used, uint64_t size, uint64_t packet_size,
		    uint64_t discarded);

/* These keep the names of each part whole. */
void recording_open_part(struct recording *recording);
void recording_close_part(struct recording *recording);
