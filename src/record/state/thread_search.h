/* Finds the ids under which the recorder's /proc shows the threads that write events. */
#pragma once

#include "base/map.h"

struct thread_ids {
	uint64_t writer;   /* the ids that the thread itself sees, and its PID namespace */
	uint32_t pid, tid; /* the recorder's ids for it, or 0 while they are not known */
};

/* The recorder's ids are filled in if the thread is in the recorder's own namespace. */
struct thread_ids thread_ids_of(uint64_t writer);

/* Takes a map of struct thread_ids by writer, and fills in those of the threads that it finds. */
void threads_search(const struct map *sought);
