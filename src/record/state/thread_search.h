/*
 * Finds the ids under which the recorder's /proc shows a thread that writes events. A thread in
 * another PID namespace knows itself by different ids.
 */
#pragma once

#include "target/pid_index.h"

struct thread_ids {
	uint64_t writer;   /* the ids that the thread itself sees, and its PID namespace */
	uint32_t pid, tid; /* the recorder's ids for it, or 0 while they are not known */
};

/* Returns a thread's ids. `pid` and `tid` are 0 unless it is in the recorder's PID namespace. */
struct thread_ids thread_ids_of(uint64_t writer);

/*
 * Searches with `index` for the threads in `sought`, which maps each thread's `writer` to its
 * struct thread_ids. It fills in `pid` and `tid` for each thread that it finds.
 */
void threads_search(struct pid_index *index, const struct map *sought);
