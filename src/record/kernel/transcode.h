/* Converts the records that eBPF programs have written to the events of a CTF stream. */
#pragma once

#include "kernel/attach/hooks.h"
#include "output/output.h"
#include "record/state/state_store.h"
#include "record/state/thread_notes.h"

/* Set the members up to `class`, and zero the rest. */
struct kernel_transcoder {
	const struct hooks *hooks;
	struct output *output;
	uint64_t contexts; /* a CONTEXT_BIT() for each context that the trace's events have */
	struct state_store *state;
	uint32_t class; /* the CTF stream class of the streams and types */

	struct kernel_type *types; /* the event types, indexed by a record's `type` */
	struct map marked_types;   /* the variants of types for events with unreadable fields */
};

/* What the transcoder keeps for one stream. Set the members up to `cpu`, and zero the rest. */
struct kernel_stream {
	struct ctf_stream *stream;
	struct thread_notes *notes; /* where a worker notes the threads that it meets */
	uint32_t cpu;
	/*
	 * The number of the chunk or snapshot, the thread's ids and the thread's name, as of the
	 * latest record. The name is passed to the state store again only when one of them changes.
	 */
	unsigned part;
	uint64_t writer;
	char name[NAME_SIZE];
	struct text rendered; /* scratch space for a field that is formatted as text */
};

void kernel_transcoder_destroy(struct kernel_transcoder *transcoder);
void kernel_stream_destroy(struct kernel_stream *stream_state);

/*
 * Writes `record` as an event. The fields that it could not read are taken from the record
 * `late_fields`. If there is no such record, pass `record` again. Returns false, and writes
 * nothing, if the stream is on a drain worker and the record needs the main thread.
 */
bool kernel_transcode(struct kernel_transcoder *transcoder, struct kernel_stream *stream_state,
		      const struct kernel_record *record, const struct kernel_record *late_fields);
