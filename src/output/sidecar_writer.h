/*
 * Gathers the lines of the sidecar files that name a recording's threads and code, and that list
 * its pauses, and gives them to the sink in batches. Lines that are flushed while no part is open
 * are dropped. Times are by the trace clock.
 */
#pragma once

#include "ctf/sidecar/code_names.h"
#include "sink/sink.h"

/* To set up a writer, set the first two members and zero the rest. */
struct sidecar_writer {
	struct trace_sink *sink;
	bool repeats_pauses; /* whether each new part lists the recent pauses again */

	bool is_in_part;
	struct text lines[SIDECAR_COUNT]; /* each file's lines that the sink has yet to get */
	/*
	 * The lines of the pauses to repeat, in two batches. The older batch is first, and is
	 * dropped when the newer one is full.
	 */
	struct text recent_pauses[2];
	uint64_t paused_at;	/* when the current pause began, or 0 */
	uint64_t pause_written; /* the current pause has been listed up to this time */
};

void sidecar_writer_destroy(struct sidecar_writer *writer);

/* Call this when a part has been opened. The part's list of pauses starts with the recent ones. */
void sidecar_writer_begin_part(struct sidecar_writer *writer);
/* Flushes the lines of the part that is ending. `last_event` is the time of the latest event. */
void sidecar_writer_end_part(struct sidecar_writer *writer, uint64_t last_event);
/*
 * Gives the sink all the lines that are waiting. A pause that has not ended is listed up to
 * `last_event`, the time of the latest event.
 */
void sidecar_writer_flush(struct sidecar_writer *writer, uint64_t last_event);

void sidecar_writer_add_thread(struct sidecar_writer *writer, const struct thread_name *name);
void sidecar_writer_add_code(struct sidecar_writer *writer, const struct code_name *name);
void sidecar_writer_begin_pause(struct sidecar_writer *writer, uint64_t time);
/* Ends the current pause, and gives its line to the sink at once. */
void sidecar_writer_end_pause(struct sidecar_writer *writer, uint64_t time);
/* Lists a pause that ended before this writer was made. Later parts do not repeat it. */
void sidecar_writer_add_pause(struct sidecar_writer *writer, uint64_t begin, uint64_t end);
