#include "record/state/thread_notes.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/units.h"

enum { NOTES_MAX = 4096 };

/* After this time a thread is noted again, since the store forgets silent threads. */
#define NOTE_LIFETIME NS_PER_S

void thread_notes_clear(struct thread_notes *notes)
{
	free(notes->items);
	map_destroy(&notes->latest, NULL);
	*notes = (struct thread_notes){ 0 };
}

bool thread_notes_add(struct thread_notes *notes, unsigned part, const struct thread_note *note)
{
	const struct thread_note *known = map_get(&notes->latest, note->writer);
	if (known && notes->part == part && note->time < known->time + NOTE_LIFETIME &&
	    memcmp(known->name, note->name, NAME_SIZE) == 0)
		return true;
	if (notes->part != part || notes->count == NOTES_MAX) {
		if (thread_notes_are_waiting(notes))
			return false;
		thread_notes_clear(notes);
		notes->part = part;
	}
	if (!notes->items)
		notes->items = xrealloc(NULL, NOTES_MAX * sizeof(*notes->items));
	notes->items[notes->count] = *note;
	map_put(&notes->latest, note->writer, &notes->items[notes->count++]);
	return true;
}

const struct thread_note *thread_notes_take(struct thread_notes *notes)
{
	return thread_notes_are_waiting(notes) ? &notes->items[notes->taken_count++] : NULL;
}
