/*
 * Converts the records in an application's ring to the events of a CTF stream. The records may hold
 * anything at all, and may change while they are read. One that makes no sense is counted as
 * corrupt, and the trace stays valid.
 *
 * The records are converted where they lie. So every value that decides how many bytes are read or
 * written must be loaded only once.
 */
#pragma once

#include "record/common/timebase.h"
#include "record/state/state_store.h"
#include "record/state/thread_notes.h"
#include "record/user/app_types.h"

/* What the transcoder keeps for the stream of one ring. */
struct app_stream {
	struct ctf_stream *stream;
	struct thread_notes *notes; /* where a worker notes the threads that it meets */
	uint32_t cpu; /* the ring's CPU; in a locked ring, each record has its own instead */
	uint32_t packet_size; /* the size of the ring's packets */
	uint64_t lost;	      /* the last reading of the ring's count of discarded events */
	uint64_t writer;      /* the thread of the latest event in the current packet, or 0 */
};

/* A function's address that has been named for one thread, and need not be named again. */
struct named_function {
	uint64_t address;
	uint64_t writer;
	/*
	 * The `revision` of struct address_spaces when the address was named; a later revision
	 * makes this entry stale.
	 */
	uint64_t revision;
	/*
	 * The times between which the name holds; at other times another library may have the
	 * address.
	 */
	uint64_t since, until;
};

enum { NAMED_FUNCTIONS = 2048 };

/* The transcoder of one buffer, which all the buffer's rings share. */
struct app_transcoder {
	struct app_types types;
	struct symbolizer *symbolizer; /* NULL if the records carry no stacks */
	uid_t uid;
	struct app_threads *threads;
	uint64_t contexts;    /* a CONTEXT_BIT() for each context that the trace's events have */
	size_t counters_size; /* the bytes that perf counters take in a record */
	size_t carried_size;  /* the bytes that all contexts take in a record, counters included */
	bool is_locked;	      /* the buffer's mode is BUFFER_LOCKED */
	char *stack_copy;     /* a stack is copied here to be unwound; NULL until the first */
	/* A cache, indexed by a hash of the address and the thread. */
	struct named_function functions[NAMED_FUNCTIONS];
};

void app_transcoder_destroy(struct app_transcoder *transcoder);

/* Sets the transcoder's `contexts`, `counters_size` and `carried_size`. */
void app_transcoder_set_contexts(struct app_transcoder *transcoder,
				 const struct contexts *contexts);

/*
 * Takes a name that a thread has announced, in the buffer's log or in a ring. The process tracker,
 * if there is one, is also told of the thread's process.
 */
void app_transcoder_take_name(struct app_transcoder *transcoder, const struct name_entry *entry);

enum { TRANSCODE_OVERREAD = 32 };

/*
 * Records that lie within one packet. They are in the ring, or in a copy that has
 * TRANSCODE_OVERREAD readable bytes after them.
 */
struct app_records {
	const char *data;
	size_t size;
	uint64_t position; /* the position of `data` in the ring */
	uint64_t now;	   /* a result of timebase_read() from after the records were written */
};

/*
 * Converts records, and returns how many of their bytes it has taken. That is all of them, unless
 * the stream is on a drain worker and a record needs the main thread.
 */
size_t app_transcode(struct app_transcoder *transcoder, struct app_stream *stream_state,
		     const struct app_records *records);
/* Takes a reading of the ring's count of discarded events, and writes any rise as a loss. */
void app_stream_note_lost(struct app_stream *stream_state, uint64_t lost, uint64_t time);
