/*
 * The CTF writers of one recording: one for each user, and one for the kernel, whose `uid` is
 * KERNEL_UID. Each is created when it is first needed. This module also keeps the names of their
 * streams apart, and records the losses that belong to no ring.
 */
#pragma once

#include <sys/types.h>

#include "ctf/write/writer.h"

/* The channel whose name a recording's streams have, unless a background session names another. */
#define CHANNEL_DEFAULT "channel0"

/*
 * To set this up, set the first three members and zero the rest. The structure must not move once
 * it has a writer, since the writers point into it.
 */
struct trace_writers {
	struct trace_sink *sink;
	struct ctf_origin origin;
	/* Whether a part's events may be earlier than the previous part's, as in snapshots. */
	bool rewinds;

	struct ctf_totals totals;
	bool is_in_part;
	struct user_trace *users;
	size_t user_count;
};

/* Frees the writers. The sink must have been flushed. */
void trace_writers_destroy(struct trace_writers *writers);
/* Returns the writer of a user's trace. A new one begins its trace at once if a part is open. */
struct ctf_writer *trace_writers_get(struct trace_writers *writers, uid_t uid);

/*
 * Begins every trace in the sink's open part, and writes the losses that were recorded while no
 * part was open.
 */
void trace_writers_begin_part(struct trace_writers *writers);
/* Flushes every trace of the part that is ending. */
void trace_writers_end_part(struct trace_writers *writers);
/* Flushes every stream. Any later event that precedes `time` is raised to that time. */
void trace_writers_flush(struct trace_writers *writers, uint64_t time);
/* Changes the offset from the trace clock to 1970, and rewrites the metadata of every trace. */
void trace_writers_set_epoch(struct trace_writers *writers, int64_t epoch_offset);

/* Reserves a name for a set of streams, as output_name_streams() describes. The caller frees it. */
char *trace_writers_name_streams(struct trace_writers *writers, uid_t uid, const char *channel,
				 bool per_cpu, bool is_split);

/*
 * Records a loss that belongs to no ring, in a stream that the user's trace has for such losses. If
 * no part is open, the loss waits for the next part.
 */
void trace_writers_record_loss(struct trace_writers *writers, uid_t uid, enum loss cause,
			       uint64_t count, uint64_t since, uint64_t until);
/* Returns how many lost events of one cause are waiting for the next part. */
uint64_t trace_writers_count_waiting(const struct trace_writers *writers, enum loss cause);
/* Reports the losses of blocks that the sink has dropped, in the first trace of the open part. */
void trace_writers_report_unwritten(struct trace_writers *writers,
				    const struct sink_losses *losses);
