/*
 * The threads that a drain worker has met in one ring. A worker must not use the state store, so it
 * notes each thread here, and the main thread later writes the thread's name to the trace. The
 * notes belong to whichever thread has the ring.
 */
#pragma once

#include "base/map.h"
#include "runtime/shm/buffer.h"

struct thread_note {
	uint64_t writer;
	uint64_t time;	      /* the time of the event at which the thread was met */
	char name[NAME_SIZE]; /* the name in a kernel record, and otherwise empty */
};

/* A zeroed list is empty. */
struct thread_notes {
	struct thread_note *items; /* has room for a fixed number of notes, or is NULL */
	size_t count;
	size_t taken_count; /* how many of the items thread_notes_take() has returned */
	unsigned part;	    /* the number of the chunk that the notes are for */
	struct map latest;  /* the latest of the items for each writer */
};

/* Empties the list and frees its memory. A thread is then noted again at its next event. */
void thread_notes_clear(struct thread_notes *notes);

/*
 * Notes that a thread has an event in the chunk number `part`, unless a recent note says the same.
 * Returns false if the list is full, in which case the event must be left to the main thread.
 */
bool thread_notes_add(struct thread_notes *notes, unsigned part, const struct thread_note *note);
/* Returns the oldest note that has not been taken, or NULL. */
const struct thread_note *thread_notes_take(struct thread_notes *notes);

static inline bool thread_notes_are_waiting(const struct thread_notes *notes)
{
	return notes->taken_count < notes->count;
}
