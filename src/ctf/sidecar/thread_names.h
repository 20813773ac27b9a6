/*
 * The names of a trace's threads and processes, which its events do not carry. The file has a line
 * for each name that a thread has had, and one if the recorder found that the thread had ended:
 *
 *	TIME PID_NS PID[:USER] TID PROCESS THREAD
 *	TIME PID_NS PID[:USER] TID ended
 *
 * In a name, a byte that is no printable ASCII, a space or a % is written %XX. An empty one is %00.
 * A line with a USER rests on that user's word, so it applies only to that user's events.
 */
#pragma once

#include "base/map.h"
#include "base/text.h"

enum { THREAD_NAME_SIZE = 16 };

struct thread_name {
	uint64_t time;
	uint32_t pid_ns;
	int32_t pid; /* or -1 if it is not known */
	uint32_t tid;
	char process[THREAD_NAME_SIZE + 1];
	char thread[THREAD_NAME_SIZE + 1];
	bool is_end;   /* the thread was gone by then, and this has no names */
	uint32_t user; /* on whose word it rests; 0 is root or the kernel */
	uint64_t boot; /* a hash of its trace's clock, or 0 */
};

/* Whose event a name is wanted for. Process ids mean nothing across boots. */
struct name_scope {
	uint64_t boot; /* 0 takes any */
	uint32_t user;
};

/* For a thread that is not known by any one event. It gets a name on which users do not differ. */
#define ANY_USER UINT32_MAX

static inline bool name_scope_has_boot(struct name_scope scope, uint64_t boot)
{
	return !scope.boot || !boot || scope.boot == boot;
}

/* Writes and reads the word PID[:USER] of a side file. */
void name_owner_format(struct text *out, int32_t pid, uint32_t user);
int32_t name_owner_parse(const char *word, uint32_t *ret_user);

void thread_name_format(struct text *out, const struct thread_name *name);

/* The inode of the machine's own. */
#define INITIAL_PID_NS UINT32_C(0xEFFFFFFC)

/* "[1200]" or "[1200/1204]", with "@INODE" in another namespace. A negative id is not known. */
void thread_ids_describe(struct text *out, uint32_t pid_ns, int64_t pid, int64_t tid);

/* All zeros is empty. */
struct thread_names {
	struct map by_id;
	uint64_t boot; /* of the names that are added next */
};

void thread_names_add(struct thread_names *table, const struct thread_name *name);
/* Adds the names in a file. A missing one is empty, and lines that make no sense are left out. */
void thread_names_load(struct thread_names *table, const char *path);
/* The same from text, which it changes. */
void thread_names_parse(struct thread_names *table, char *lines);
void thread_names_destroy(struct thread_names *table);

/* Knows which threads are running now. A tid of 0 stands for the whole process. */
struct liveness {
	bool (*has_ended)(const struct liveness *liveness, uint32_t pid_ns, uint32_t pid,
			  uint32_t tid);
};

/* Drops those that had ended at the last call already. */
void thread_names_expire(struct thread_names *table, const struct liveness *liveness);
/* What a thread was called at a time, or NULL. Ids are reused, and exec renames. */
const struct thread_name *thread_names_find(const struct thread_names *table,
					    struct name_scope scope, uint32_t pid_ns, uint32_t tid,
					    uint64_t time);
/* Returns by when a thread that was alive at a time had ended, or 0 if that is not known. */
uint64_t thread_names_find_end(const struct thread_names *table, struct name_scope scope,
			       uint32_t pid_ns, uint32_t tid, uint64_t time);
