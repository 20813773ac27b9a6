/*
 * The names of a trace's threads and processes, which its events do not carry. The file has a line
 * for each time that a thread announced itself:
 *
 *	TIME PID_NS PID TID PROCESS THREAD
 *
 * In a name, a byte that is no printable ASCII, a space or a % is written %XX. An empty one is %00.
 */
#pragma once

#include "base/map.h"
#include "base/text.h"

enum { THREAD_NAME_SIZE = 16 };

struct thread_name {
	uint64_t time;
	uint32_t pid_ns;
	uint32_t pid;
	uint32_t tid;
	char process[THREAD_NAME_SIZE + 1];
	char thread[THREAD_NAME_SIZE + 1];
};

void thread_name_format(struct text *out, const struct thread_name *name);

/* The inode of the machine's own. */
#define INITIAL_PID_NS UINT32_C(0xEFFFFFFC)

/* "[1200]" or "[1200/1204]", with "@INODE" in another namespace. A negative id is not known. */
void thread_ids_describe(struct text *out, uint32_t pid_ns, int64_t pid, int64_t tid);

/* All zeros is empty. */
struct threads {
	struct map by_id;
};

/* Adds the names in a file. A missing one is empty, and lines that make no sense are left out. */
void threads_load(struct threads *threads, const char *path);
/* The same from text, which it changes. */
void threads_parse(struct threads *threads, char *lines);
void threads_destroy(struct threads *threads);

/* Knows which threads are running now. A tid of 0 stands for the whole process. */
struct liveness {
	bool (*has_ended)(const struct liveness *liveness, uint32_t pid_ns, uint32_t pid,
			  uint32_t tid);
};

/* Drops those that had ended at the last call already. */
void threads_forget(struct threads *threads, const struct liveness *liveness);
/* What a thread was called at a time, or NULL. Ids are reused, and exec renames. */
const struct thread_name *threads_find(const struct threads *threads, uint32_t pid_ns, uint32_t tid,
				       uint64_t time);
